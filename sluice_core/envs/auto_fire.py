"""Starts each life of an Atari game that waits for the FIRE button, as Breakout does."""

from typing import Any, SupportsFloat

import gymnasium

from sluice_client.errors import ConfigError

# With sticky actions, the emulator ignores a new action on each frame with probability 1/4.
_FIRE_FRAMES = 12

_StepResult = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]


def with_auto_fire(env: gymnasium.Env) -> gymnasium.Env:
    """Wraps an Atari game in `AutoFire`, unless it has no FIRE action and so never waits for one.

    Raises `ConfigError` if the environment is not an Atari game with discrete actions.
    """
    game: Any = env.unwrapped
    if not hasattr(game, "ale") or not isinstance(env.action_space, gymnasium.spaces.Discrete):
        raise ConfigError("env.auto_fire needs an Atari game with discrete actions. Remove it.")
    return AutoFire(env) if "FIRE" in game.get_action_meanings() else env


class AutoFire(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Holds FIRE for a few frames after each reset, and after each step that loses a life.

    Those frames are part of that reset or step.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        gymnasium.Wrapper.__init__(self, env)
        self._game: Any = env.unwrapped
        self._fire_action = self._game.get_action_meanings().index("FIRE")

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Resets the game, and starts its first life."""
        _, reset_info = self.env.reset(seed=seed, options=options)
        observation, _, terminated, truncated, info = self._hold_fire(earlier_reward=0)
        if terminated or truncated:  # The time limit is only a few frames.
            return self.env.reset(seed=seed, options=options)
        return observation, reset_info | info

    def step(self, action: Any) -> _StepResult:
        """Takes the action and, if that loses a life, starts the next."""
        lives = self._game.ale.lives()
        observation, reward, terminated, truncated, info = self.env.step(action)
        if self._game.ale.lives() < lives and not (terminated or truncated):
            return self._hold_fire(earlier_reward=reward)
        return observation, reward, terminated, truncated, info

    def _hold_fire(self, earlier_reward: SupportsFloat) -> _StepResult:
        total_reward = float(earlier_reward)
        last_frame = self._game.ale.getEpisodeFrameNumber() + _FIRE_FRAMES
        for _ in range(_FIRE_FRAMES):  # A step is one frame or several.
            observation, reward, terminated, truncated, info = self.env.step(self._fire_action)
            total_reward += float(reward)
            if terminated or truncated or self._game.ale.getEpisodeFrameNumber() >= last_frame:
                break
        return observation, total_reward, terminated, truncated, info
