"""Making the config's environment, and the rows that it gives."""

import dataclasses
import importlib
import logging
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import gymnasium
import numpy as np

from . import children, images, spaces, user_code, wrappers
from .config import Config
from .config_agents import AgentConfig, CustomConfig, PpoConfig
from .config_env import EnvConfig
from .errors import ConfigError
from .layout import Field, Layout
from .randomization import Randomized

LOG_PROBABILITY = Field(("extras", "log_probability"), "float32")
REWARD = Field(("reward",), "float32")


@dataclasses.dataclass(frozen=True)
class Task:
    """An environment and an agent that suit each other."""

    config: Config
    env: EnvConfig
    agent: AgentConfig
    observation_space: Any  # Of one frame.
    observations: tuple[spaces.Leaf, ...]
    action_space: Any
    layout: Layout


def make(
    env: EnvConfig, *, stage: Callable[[], int] = lambda: 0, render: bool = False
) -> gymnasium.Env:
    """The environment as a policy sees it. `stage` gives the curriculum's, at each reset."""
    made = _make_bare(env, {"render_mode": "rgb_array"} if render or env.pixels else {})
    try:
        if env.randomize.parameters or env.randomize.curriculum:
            made = Randomized(made, env.randomize, stage)
        return wrappers.apply(made, env)
    except BaseException:
        made.close()
        raise


def _make_bare(env: EnvConfig, extra: dict[str, Any]) -> gymnasium.Env:
    try:
        if ":" in env.id:
            user_code.import_module(env.id.partition(":")[0])
        elif env.id.startswith("ALE/") or (
            env.id not in gymnasium.registry and find_spec("ale_py")
        ):
            ale = importlib.import_module("ale_py")  # Which registers the games.
            ale.ALEInterface.setLoggerMode(ale.LoggerMode.Warning)
        if "mujoco" in str(getattr(gymnasium.registry.get(env.id), "entry_point", "")):
            importlib.import_module("mujoco").set_mju_user_warning(_mujoco_warning)
        # Sluice checks every observation itself, and the checker would warn of those it converts.
        kwargs = {"disable_env_checker": True, **env.kwargs, **extra}
        return gymnasium.make(env.id, env.max_episode_steps, **kwargs)
    except (gymnasium.error.Error, ModuleNotFoundError) as error:
        fix = "Check the id, and that its package is installed or in the working folder."
        if "mujoco" in str(error).lower() or "ale_py" in str(error):
            fix = "For MuJoCo tasks and Atari games, install Sluice with its `all` extra."
        raise ConfigError(
            f"env.id: cannot make {env.id!r}: {str(error).rstrip('.')}. {fix}"
        ) from None
    except TypeError as error:
        if "argument" not in str(error):
            raise
        if extra and "render_mode" in str(error):
            raise ConfigError(
                f"{env.id} cannot render, which env.pixels and videos need. "
                "Give it a `render_mode` argument that takes rgb_array."
            ) from None
        raise ConfigError(f"env.kwargs do not suit {env.id!r}: {error}") from None


def _mujoco_warning(text: str) -> None:
    """By itself MuJoCo also writes a log into the working folder."""
    if "'settotalmass' is deprecated" not in text:  # Gymnasium's own models use it.
        logging.getLogger("sluice").warning("MuJoCo: %s", text)


def describe(config: Config) -> Task:
    """Makes the environment once, to read its spaces."""
    agent: AgentConfig | None = config.agent
    if config.env is None or agent is None:
        raise ConfigError(
            "The config has no `agent` section, so it can only run a server. "
            "Add `env` and `agent`, or start from a preset such as ppo_cartpole."
        )
    with make(dataclasses.replace(config.env, frame_stack=1)) as env:
        space, action_space = env.observation_space, env.action_space
    observations = tuple(
        dataclasses.replace(leaf, frames=config.env.frame_stack)
        for leaf in spaces.observation_leaves(space)
    )
    if not any(leaf.field.nbytes for leaf in observations):
        raise ConfigError(f"env.id: {config.env.id} observes nothing. Give it an observation.")
    action = spaces.action_field(action_space)
    if agent.type == "sac":
        _check_bounded(config.env.id, action_space)
    if agent.type == "dqn" and not isinstance(action_space, gymnasium.spaces.Discrete):
        raise ConfigError(
            f"agent.type is dqn, which needs Discrete actions, but {config.env.id} has "
            f"{action_space}. Use sac or ppo."
        )
    if not isinstance(agent, CustomConfig):
        images.choose_encoders(observations, agent.encoder)
    fields = [
        action,
        Field(("policy_version",), "int32"),
        *_extras(agent, observations, action_space),
        REWARD,
        Field(("terminated",), "bool"),
        Field(("truncated",), "bool"),
        *(leaf.field for leaf in observations),
    ]
    layout = Layout("gymnasium", tuple(fields))
    return Task(config, config.env, agent, space, observations, action_space, layout)


def _extras(
    agent: AgentConfig, observations: tuple[spaces.Leaf, ...], action_space: Any
) -> list[Field]:
    if isinstance(agent, CustomConfig):
        with children.without_noise():
            from . import user_agent  # It imports TensorFlow, as other agents' actors never do.

        return user_agent.extras(user_agent.build(agent, observations, action_space))
    if not isinstance(agent, PpoConfig):
        return []
    if agent.recurrent_size is None:
        return [LOG_PROBABILITY]
    return [LOG_PROBABILITY, Field(("extras", "state"), "float32", (agent.recurrent_size,))]


def _check_bounded(env_id: str, space: Any) -> None:
    if not isinstance(space, gymnasium.spaces.Box):
        raise ConfigError(
            f"agent.type is sac, which needs Box actions, but {env_id} has {space}. Use ppo or dqn."
        )
    low, high = space.low.reshape(-1), space.high.reshape(-1)
    largest = np.finfo(np.float32).max  # Some environments write infinity as this.
    for dimension in np.flatnonzero((low <= -largest) | (high >= largest)):
        raise ConfigError(
            f"agent.type is sac, which squashes actions into their bounds, but dimension "
            f"{dimension} of {env_id}'s action runs from {low[dimension]} to {high[dimension]}. "
            "Give it finite bounds, or use ppo."
        )
