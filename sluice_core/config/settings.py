"""Selects the keys that must match between two processes, or between a run and its resume.

Each function returns `section.key` names with their values as JSON text. That form can be saved,
published, compared and shown in an error.
"""

import json
from collections.abc import Iterable

import msgspec

from .schema import Config

Settings = dict[str, str]

_SAVED_REPLAY_KEYS = (
    "env.id",
    "env.kwargs",
    "env.wrappers",
    "env.action_repeat",
    "env.pixels",
    "env.resize",
    "env.grayscale",
    "agent.type",
)


def select(config: Config, keys: Iterable[str]) -> Settings:
    """Returns the values of these `section.key` names, less those that the config lacks."""
    sections = msgspec.to_builtins(config)
    selected = {}
    for key in keys:
        section_name, name = key.split(".")
        section = sections[section_name] or {}
        if name in section:
            selected[key] = json.dumps(section[name], sort_keys=True)
    return selected


def changes(before: Config, after: Config) -> list[str]:
    """Describes each key whose value differs, as in `agent.gamma: 0.99 -> 0.9`."""
    old = of_all_keys(before)
    new = of_all_keys(after)
    return [
        f"{key}: {old.get(key, 'not set')} -> {new.get(key, 'not set')}"
        for key in old | new
        if old.get(key) != new.get(key)
    ]


def of_all_keys(config: Config) -> Settings:
    """Returns every key of the config, with those of a section named as in `agent.gamma`."""
    found: Settings = {}
    for name, value in msgspec.to_builtins(config).items():
        if isinstance(value, dict):
            found |= select(config, [f"{name}.{key}" for key in value])
        else:
            found[name] = json.dumps(value)
    return found


def of_saved_replay(config: Config) -> Settings:
    """Returns the settings that saved replay depends on, which a resume may not change."""
    return select(config, _SAVED_REPLAY_KEYS)


def of_saved_weights(config: Config) -> Settings:
    """Returns the settings that saved weights depend on, which must match to load them."""
    agent_keys = _in_agent(config.agent.network_keys) if config.agent else []
    return select(config, ["env.frame_stack", "agent.type", *agent_keys])


def of_written_rows(config: Config) -> Settings:
    """Returns the settings that decide what rows hold, which a writer shares with its server."""
    env_keys = ["env.max_episode_steps", "env.frame_stack", "env.randomize"]
    agent_keys = _in_agent(config.agent.acting_keys) if config.agent else []
    return select(config, [*_SAVED_REPLAY_KEYS, *env_keys, *agent_keys])


def of_every_role(config: Config) -> Settings:
    """Returns the settings on which the actors, the learner and the server must all agree."""
    sizes = select(config, ["agent.rollout_steps", "replay.sequence_length"])
    return of_written_rows(config) | sizes


def of_learner_and_server(config: Config) -> Settings:
    """Returns those of `of_every_role`, and the replay settings that the learner relies on."""
    agent_keys = _in_agent(config.agent.replay_keys) if config.agent else []
    replay_keys = ["replay.capacity_steps", "replay.prioritized"]
    shared = of_every_role(config) | select(config, [*agent_keys, *replay_keys])
    # These two count only where they are used. Their other keys matter to the learner alone.
    if config.replay.hindsight is not None:
        shared["replay.hindsight"] = "set"
    if config.replay.demonstrations is not None:
        shared["replay.demonstrations.buffer"] = json.dumps(config.replay.demonstrations.buffer)
    return shared


def _in_agent(names: Iterable[str]) -> list[str]:
    return [f"agent.{name}" for name in names]
