"""Making the config's environment, and the rows that it gives."""

import dataclasses
import importlib
import logging
import os
import sys
from typing import Any

import gymnasium
import numpy as np

from . import spaces
from .config import Config, EnvConfig, PpoConfig, SacConfig
from .errors import ConfigError
from .layout import Field, Layout

LOG_PROBABILITY = Field(("extras", "log_probability"), "float32")
REWARD = Field(("reward",), "float32")


@dataclasses.dataclass(frozen=True)
class Task:
    """An environment and an agent that suit each other."""

    config: Config
    env: EnvConfig
    agent: PpoConfig | SacConfig
    observations: tuple[spaces.Leaf, ...]
    action_space: Any
    layout: Layout


def make(env: EnvConfig) -> gymnasium.Env:
    try:
        if ":" in env.id:
            _import_module(env.id.partition(":")[0])
        if "mujoco" in str(getattr(gymnasium.registry.get(env.id), "entry_point", "")):
            importlib.import_module("mujoco").set_mju_user_warning(_mujoco_warning)
        # Sluice checks every observation itself, and the checker would warn of those it converts.
        return gymnasium.make(
            env.id, env.max_episode_steps, **{"disable_env_checker": True, **env.kwargs}
        )
    except (gymnasium.error.Error, ModuleNotFoundError) as error:
        fix = "Check the id, and that its package is installed or in the working folder."
        if "mujoco" in str(error).lower():
            fix = "For MuJoCo tasks, install Sluice with its `all` extra."
        raise ConfigError(
            f"env.id: cannot make {env.id!r}: {str(error).rstrip('.')}. {fix}"
        ) from None
    except TypeError as error:
        if "argument" not in str(error):
            raise
        raise ConfigError(f"env.kwargs do not suit {env.id!r}: {error}") from None


def _mujoco_warning(text: str) -> None:
    """By itself MuJoCo also writes a log into the working folder."""
    if "'settotalmass' is deprecated" not in text:  # Gymnasium's own models use it.
        logging.getLogger("sluice").warning("MuJoCo: %s", text)


def _import_module(name: str) -> None:
    """Looks in the working folder first, which for all other imports comes last."""
    sys.path.insert(0, os.getcwd())
    try:
        importlib.import_module(name)
    finally:
        sys.path.remove(os.getcwd())


def describe(config: Config) -> Task:
    """Makes the environment once, to read its spaces."""
    agent: PpoConfig | SacConfig | None = config.agent
    if config.env is None or agent is None:
        raise ConfigError(
            "The config has no `agent` section, so it can only run a server. "
            "Add `env` and `agent`, or start from a preset such as ppo_cartpole."
        )
    with make(config.env) as env:
        observations = tuple(spaces.observation_leaves(env.observation_space))
        action_space = env.action_space
    if not any(leaf.field.nbytes for leaf in observations):
        raise ConfigError(f"env.id: {config.env.id} observes nothing. Give it an observation.")
    fields = [
        spaces.action_field(action_space),
        Field(("policy_version",), "int32"),
        *([LOG_PROBABILITY] if agent.type == "ppo" else []),
        REWARD,
        Field(("terminated",), "bool"),
        Field(("truncated",), "bool"),
        *(leaf.field for leaf in observations),
    ]
    if agent.type == "sac":
        _check_bounded(config.env.id, action_space)
    layout = Layout("gymnasium", tuple(fields))
    return Task(config, config.env, agent, observations, action_space, layout)


def _check_bounded(env_id: str, space: Any) -> None:
    if not isinstance(space, gymnasium.spaces.Box):
        raise ConfigError(
            f"agent.type is sac, which needs Box actions, but {env_id} has {space}. Use ppo."
        )
    low, high = space.low.reshape(-1), space.high.reshape(-1)
    largest = np.finfo(np.float32).max  # Some environments write infinity as this.
    for dimension in np.flatnonzero((low <= -largest) | (high >= largest)):
        raise ConfigError(
            f"agent.type is sac, which squashes actions into their bounds, but dimension "
            f"{dimension} of {env_id}'s action runs from {low[dimension]} to {high[dimension]}. "
            "Give it finite bounds, or use ppo."
        )
