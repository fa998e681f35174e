"""The public wrappers that record a Gymnasium environment, or a vector of them, to a buffer."""

from typing import Any, Literal

import gymnasium
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from typing_extensions import Self

from sluice_client import arguments
from sluice_client.errors import ConfigError
from sluice_client.wire.tables import TRAINING_TABLE

from .call_writer import CallWriter
from .env_rows import EnvRows


class Recorder(gymnasium.Wrapper, RecordConstructorArgs):
    """Writes every reset and step of an environment to a buffer, and changes nothing of either.

    The rows are those of Sluice's own actors, and are delivered as a `Writer`'s are: copied at
    once, sent in batches, and stored once each through restarts and outages. A reset in the middle
    of an episode ends it as a time limit would. Making one blocks until the server answers.

    Args:
        env: The environment. Its spaces may be any of fixed size, in dicts and tuples too.
        address: The server, as HOST:PORT. For shards, a list of them or a string with commas.
        buffer: The name of the buffer.
        flush_interval: The most rows that are sent together, or "auto" to go by the round trip to
            the server. Rows are sent within a second in any case.
        timeout_seconds: How long a call may wait for a server that is down, or for room in a
            buffer that holds its writers back. None waits for ever, and logs what it waits for.

    Raises:
        ValueError: An argument or a space is bad, or the buffer is missing or holds other rows.
        TimeoutError: The server did not answer in time.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        address: Any,
        *,
        buffer: str = TRAINING_TABLE,
        flush_interval: int | Literal["auto"] = 100,
        timeout_seconds: float | None = 300.0,
    ) -> None:
        if not isinstance(env, gymnasium.Env):
            raise ConfigError(
                f"env must be a gymnasium.Env, but it is a {type(env).__name__}. "
                "For a vector environment, use VectorRecorder."
            )
        RecordConstructorArgs.__init__(  # With these, Gymnasium can make it again from its `spec`.
            self,
            address=arguments.addresses_of(address),
            buffer=buffer,
            flush_interval=flush_interval,
            timeout_seconds=timeout_seconds,
        )
        gymnasium.Wrapper.__init__(self, env)
        self._rows = EnvRows(env.observation_space, env.action_space, None, _mode_of_single(env))
        self._writer = CallWriter(
            address,
            self._rows.layout,
            self._rows.count,
            buffer=buffer,
            flush_interval=flush_interval,
            timeout_seconds=timeout_seconds,
        )

    def __exit__(self, *error: object) -> Literal[False]:
        self._close(error_type=error[0])
        return False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Resets the environment and records its first observation. Raises as `step` does."""
        self._writer.check_not_closed()
        observation, info = self.env.reset(seed=seed, options=options)
        self._writer.write(self._rows.after_reset(observation))
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        """Steps the environment and records that. Waits while the server is behind.

        Raises:
            ValueError: No episode is running, a value does not fit its space, or earlier rows were
                left out because they were not finite.
            TimeoutError: The wait passed `timeout_seconds`. The step has been taken and will be
                delivered, but its result is lost to the caller, who can go on with a `reset`.
        """
        self._writer.check_not_closed()
        actions = self._rows.before_step(action)
        result = self.env.step(action)
        self._writer.write(self._rows.after_step(actions, result))
        return result

    def flush(self) -> None:
        """Waits until every row so far can be sampled. After a `TimeoutError`, call it again."""
        self._writer.flush()

    def close(self) -> None:
        """Waits for the rows as `Writer.close` does, and closes the environment in any case."""
        self._close(error_type=None)

    def _close(self, error_type: object) -> None:
        try:
            self._writer.close(error_type)
        finally:
            self.env.close()


class VectorRecorder(VectorWrapper):
    """Does as `Recorder` does for a vector environment, in any of Gymnasium's autoreset modes.

    Each environment's episodes are recorded as if it had run alone. `flush_interval` counts rows
    of one environment.
    """

    def __init__(
        self,
        env: VectorEnv,
        address: Any,
        *,
        buffer: str = TRAINING_TABLE,
        flush_interval: int | Literal["auto"] = 100,
        timeout_seconds: float | None = 300.0,
    ) -> None:
        if not isinstance(env, VectorEnv):
            raise ConfigError(
                f"env must be a gymnasium.vector.VectorEnv, but it is a {type(env).__name__}. "
                "For a single environment, use Recorder."
            )
        super().__init__(env)
        self._rows = EnvRows(
            env.single_observation_space,
            env.single_action_space,
            int(env.num_envs),
            _mode_of_vector(env),
        )
        self._writer = CallWriter(
            address,
            self._rows.layout,
            self._rows.count,
            buffer=buffer,
            flush_interval=flush_interval,
            timeout_seconds=timeout_seconds,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self._close(error_type)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Resets all the environments, or those in `options["reset_mask"]`, and records that."""
        self._writer.check_not_closed()
        mask = (options or {}).get("reset_mask")  # The environment takes it out of the options.
        observations, infos = self.env.reset(seed=seed, options=options)
        self._writer.write(self._rows.after_reset(observations, mask))
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Steps the environments and records that. It waits and raises as `Recorder.step` does."""
        self._writer.check_not_closed()
        copied_actions = self._rows.before_step(actions)
        result = self.env.step(actions)
        self._writer.write(self._rows.after_step(copied_actions, result))
        return result

    def flush(self) -> None:
        """Waits until every row so far can be sampled. After a `TimeoutError`, call it again."""
        self._writer.flush()

    def close(self, **kwargs: Any) -> None:
        """Waits for the rows as `Writer.close` does, and closes the environments in any case."""
        self._close(error_type=None, **kwargs)

    def _close(self, error_type: object, **kwargs: Any) -> None:
        try:
            self._writer.close(error_type)
        finally:
            self.env.close(**kwargs)


def _mode_of_single(env: gymnasium.Env) -> AutoresetMode:
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.Autoreset):
            return AutoresetMode.NEXT_STEP
        env = env.env
    return AutoresetMode.DISABLED


def _mode_of_vector(env: VectorEnv) -> AutoresetMode:
    mode = env.metadata.get("autoreset_mode")
    # Gymnasium's own vectors write their mode into a dict that all environments of a class share,
    # so there it may be that of another vector.
    if env.metadata is env.unwrapped.metadata:
        mode = getattr(env.unwrapped, "autoreset_mode", mode)
    try:
        return AutoresetMode(mode)
    except ValueError:
        raise ConfigError(
            f'The environment\'s metadata["autoreset_mode"] is {mode!r}, so the ends of its '
            "episodes cannot be recorded. Set it to a gymnasium.vector.AutoresetMode."
        ) from None
