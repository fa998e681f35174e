"""Checks a config's environment and agent against each other, and lays out their rows.

A row is one time step of one environment, as actors write it and replay stores it.
"""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from sluice_client.adapters.gymnasium.row_layout import row_layout
from sluice_client.errors import ConfigError
from sluice_client.wire.layout import Layout
from sluice_core.algorithms.declaration import Algorithm
from sluice_core.config.env import EnvConfig
from sluice_core.config.schema import Config
from sluice_core.processes import construction
from sluice_core.spaces.actions import action_leaves
from sluice_core.spaces.leaves import Leaf, observation_leaves

from . import action_masks, environments

if TYPE_CHECKING:
    from sluice_core.policies.policy import Policy


class EnvSpaces(NamedTuple):
    """An environment's spaces, and the arrays in which replay stores their values.

    Attributes:
        observation_space: The space of one frame, with all wrappers but the frame stack.
        observations: The arrays of an observation.
        action_space: The space of the actions.
        actions: The arrays of an action.
    """

    observation_space: Any
    observations: tuple[Leaf, ...]
    action_space: Any
    actions: tuple[Leaf, ...]


@dataclasses.dataclass(frozen=True)
class Task:
    """An environment and an agent that suit each other, and the layout of their rows.

    Attributes:
        config: The whole config.
        env: Its `env` section, which a task always has.
        agent: Its `agent` section, which a task always has.
        observation_space: The space of one frame, with all wrappers but the frame stack.
        observations: The arrays of an observation.
        action_space: The space of the actions.
        actions: The arrays of an action.
        layout: The fields of a row.
    """

    config: Config
    env: EnvConfig
    agent: Algorithm
    observation_space: Any
    observations: tuple[Leaf, ...]
    action_space: Any
    actions: tuple[Leaf, ...]
    layout: Layout

    def make_policy(self, model: bytes | None = None) -> "Policy":
        """Returns the agent's policy, loaded with `model` if one from the learner is given."""
        policy = self.agent.make_policy(self.observations, self.action_space)
        if model is not None:
            policy.load(model)
        return policy


def read_spaces(env: EnvConfig) -> EnvSpaces:
    """Makes the environment once, to read its spaces.

    Raises `ConfigError` if it cannot be made, has a space that replay cannot hold, or lacks the
    mask that `env` names.
    """
    with (
        construction.time_limit(env.id, env.step_timeout_seconds),  # Its `close` may hang too.
        environments.make(msgspec.structs.replace(env, frame_stack=1)) as made,
    ):
        observation_space = made.observation_space
        action_space = made.action_space
        if env.action_mask is not None:
            action_masks.check_first_mask(made)
    observations = tuple(
        dataclasses.replace(leaf, frames=env.frame_stack)
        for leaf in observation_leaves(observation_space)
    )
    if not any(leaf.field.nbytes for leaf in observations):
        raise ConfigError(f"env.id: {env.id} observes nothing. Give it an observation.")
    actions = tuple(action_leaves(action_space))
    return EnvSpaces(observation_space, observations, action_space, actions)


def make_task(config: Config) -> Task:
    """Returns the config's task. It makes the environment once, to read its spaces.

    Raises `ConfigError` if the config has no agent, or one that cannot take the environment.
    """
    task = make_task_without_policy(config)
    extras = task.agent.extra_fields(task.observations, task.action_space)
    layout = row_layout(task.observations, task.actions, extras)
    return dataclasses.replace(task, layout=layout)


def make_task_without_policy(config: Config) -> Task:
    """Returns the task as `make_task` does, but without the policy's extra fields in its layout.

    It imports none of a custom agent's code, so an exported file can be played without that.
    """
    agent: Algorithm | None = config.agent
    if config.env is None or agent is None:
        raise ConfigError(
            "The config has no `agent` section, so it can only run a server. "
            "Add `env` and `agent`, or start from a preset such as ppo_cartpole."
        )
    _check_action_mask(config.env, agent)
    spaces = read_spaces(config.env)
    agent.check_spaces(config.env.id, spaces.observations, spaces.action_space)
    return Task(
        config=config,
        env=config.env,
        agent=agent,
        observation_space=spaces.observation_space,
        observations=spaces.observations,
        action_space=spaces.action_space,
        actions=spaces.actions,
        layout=row_layout(spaces.observations, spaces.actions),
    )


def _check_action_mask(env: EnvConfig, agent: Algorithm) -> None:
    """Raises `ConfigError` if the config names a mask, but could not keep to it."""
    if env.action_mask is None:
        return
    if not agent.obeys_action_masks:
        raise ConfigError(
            f"env.action_mask is set, but agent.type {agent.type} would not obey it. "
            "Use ppo or dqn, or remove it."
        )
    if env.action_repeat > 1:
        raise ConfigError(
            "env.action_mask is set, but env.action_repeat would repeat an action that may no "
            "longer be legal. Remove one of them."
        )
