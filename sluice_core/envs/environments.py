"""Makes the Gymnasium environment that a config's `env` section describes."""

import os
from collections.abc import Callable

import gymnasium

from sluice_client.errors import ConfigError
from sluice_core.config.env import EnvConfig
from sluice_core.processes import construction

from . import info_metrics, registered, wrappers
from .randomization import Randomized
from .vector import checks
from .vector.single_view import SingleView
from .vector.stepper import Stepper


def make(
    env: EnvConfig, *, stage: Callable[[], int] = lambda: 0, render: bool = False
) -> gymnasium.Env:
    """Returns the environment with its randomization and wrappers, as a policy sees it.

    With `env.vector`, it is the only environment of a vector. The caller closes it.

    Args:
        env: The config's `env` section.
        stage: Gives the current stage of the curriculum. It is called at each reset.
        render: Whether `render()` must give RGB frames even without `env.pixels`, as for a video.

    Raises:
        ConfigError: The environment cannot be made, randomized or wrapped as `env` asks.
        WaitTimeout: Its constructor hangs.
    """
    info_metrics.check_config(env)
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")  # Or pygame looks for a sound card to render.
    with construction.time_limit(env.id, env.step_timeout_seconds):
        if env.vector:
            return _make_wrapped_view(env, render)
        return _make_wrapped(env, stage, render)


def make_vector(env: EnvConfig, count: int, *, render: bool = False) -> Stepper:
    """Returns a stepper for a native vector of `count` environments, inside `env.wrappers`.

    The caller limits the time that this takes, applies the keys that change observations, and
    closes the stepper's `env`. Raises `ConfigError` if it cannot be made as `env` asks.
    """
    checks.check_config(env)
    made = registered.make_vector(env, count, render)
    try:
        checks.check_made(made, env, count)
        wrapped = wrappers.apply_to_vector(made, env)
        checks.check_made(wrapped, env, count)
        stepper = Stepper(wrapped, env)
        was_given_limit = made.spec.kwargs.get("max_episode_steps") == env.max_episode_steps
        if env.max_episode_steps is not None and not (was_given_limit or stepper.can_restart):
            raise ConfigError(
                f"env.max_episode_steps: the vector entry point of {env.id} has no such argument, "
                "and Sluice cannot reset one of its environments alone. Give it that argument or "
                "the autoreset mode DISABLED, or set a limit of its own in env.kwargs instead."
            )
        return stepper
    except BaseException:
        made.close()
        raise


def _make_wrapped_view(env: EnvConfig, render: bool) -> gymnasium.Env:
    stepper = make_vector(env, 1, render=render)
    try:
        transformed = wrappers.with_observation_transforms(SingleView(stepper), env)
        return wrappers.with_frame_stack(transformed, env)
    except BaseException:
        stepper.env.close()
        raise


def _make_wrapped(env: EnvConfig, stage: Callable[[], int], render: bool) -> gymnasium.Env:
    made = registered.make_single(env, render=render or env.pixels is not None)
    try:
        if env.randomize.parameters or env.randomize.curriculum:
            made = Randomized(made, env.randomize, stage)
        return wrappers.apply(made, env)
    except BaseException:
        made.close()
        raise
