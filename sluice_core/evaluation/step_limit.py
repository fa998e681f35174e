"""Decides where to cut off an episode of the likeliest actions, which might never end."""

import math

import gymnasium

from sluice_core.envs.vector.single_view import SingleView

MAX_EPISODE_STEPS = 20_000
CUT_OFF_WARNING = (
    f"Cut an episode off after {MAX_EPISODE_STEPS:,} steps, as the environment has no time limit. "
    "Set env.max_episode_steps for another."
)


def step_limit(env: gymnasium.Env) -> float:
    """Returns the most steps to play of an episode. It is infinite if `env` has a time limit."""
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            return math.inf
        env = env.env
    if isinstance(env, SingleView) and env.has_time_limit:
        return math.inf
    # Atari games keep their limit in the emulator.
    if env.spec is not None and env.spec.kwargs.get("max_num_frames_per_episode"):
        return math.inf
    return MAX_EPISODE_STEPS
