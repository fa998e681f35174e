"""Keeps the replay of Stable-Baselines3's off-policy algorithms on a Sluice server."""

import functools
import numbers
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import BaseBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from sluice_client import arguments
from sluice_client.batch import Batch
from sluice_client.errors import ConfigError
from sluice_client.wire.tables import TRAINING_TABLE

from ._sb3_connections import Connections, Location

__all__ = ["replay_buffer_class"]


def replay_buffer_class(
    address: Any, *, buffer: str = TRAINING_TABLE, timeout_seconds: float | None = 300.0
) -> type[ReplayBuffer]:
    """Returns a `replay_buffer_class` for SAC, TD3, DDPG or DQN that uses a buffer on a server.

    The model connects at its first step, so a saved one loads and predicts without the server.

    Args:
        address: The server, as HOST:PORT. For shards, a list of them or a string with commas.
        buffer: The name of the buffer. Models with the same spaces may share one.
        timeout_seconds: How long to wait for the server, or for a batch. None waits for ever.

    Raises:
        ValueError: An argument is bad.
    """
    # `model.save` stores this class by value. So it has plain data and no code, and saved models
    # need `SluiceReplayBuffer` to keep its name and its module.
    location = (
        arguments.addresses_of(address),
        arguments.stored_name("buffer", buffer),
        arguments.timeout(timeout_seconds),
    )
    return type(SluiceReplayBuffer.__name__, (SluiceReplayBuffer,), {"location": location})


class SluiceReplayBuffer(ReplayBuffer):
    """The base of each class that `replay_buffer_class` returns. One thread at a time may use it.

    A row is one transition, before any `VecNormalize`. The arguments are those of
    Stable-Baselines3's `ReplayBuffer`, with the `n_steps` and `gamma` of its `NStepReplayBuffer`.

    Attributes:
        sample_age: The `age` of each transition of the latest sample, for which Stable-Baselines3's
            own samples have no field. It is empty before the first.
    """

    location: ClassVar[tuple[list[str], str, float | None]]  # The fields of a `Location`.

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        device: torch.device | str = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        handle_timeout_termination: bool = True,
        n_steps: int = 1,
        gamma: float | None = None,
    ) -> None:
        if optimize_memory_usage:
            raise ConfigError(
                "optimize_memory_usage cannot work with replay on a server, which keeps and "
                "compresses each transition whole. Leave it out."
            )
        self.n_steps = arguments.positive_integer("n_steps", n_steps)
        is_gamma_valid = isinstance(gamma, numbers.Real) and 0 <= float(gamma) <= 1
        if self.n_steps > 1 and not is_gamma_valid:
            raise ConfigError(
                "With n_steps, replay_buffer_kwargs needs the model's gamma, from 0 to 1, "
                f"but it has {gamma!r}."
            )
        # `ReplayBuffer.__init__` would allocate the whole replay in this process.
        BaseBuffer.__init__(self, buffer_size, observation_space, action_space, device, n_envs)
        del self.pos, self.full  # They describe those arrays, and here would be wrong.
        self.optimize_memory_usage = False
        self.handle_timeout_termination = handle_timeout_termination
        self.gamma = gamma
        self.sample_age = np.zeros(0, np.int64)
        self._connections: Connections | None = None

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """Has `save_replay_buffer` store where the replay is, once the server has saved it all."""
        self.close()
        options = {
            "buffer_size": self.buffer_size,
            "observation_space": self.observation_space,
            "action_space": self.action_space,
            "device": self.device,
            "n_envs": self.n_envs,
            "handle_timeout_termination": self.handle_timeout_termination,
            "n_steps": self.n_steps,
            "gamma": self.gamma,
        }
        return _restore, (self.location, options)

    def add(
        self,
        obs: Any,
        next_obs: Any,
        action: np.ndarray,
        reward: np.ndarray,
        done: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        """Writes one transition of each environment. It waits only while the server is behind."""
        is_last = self._per_env(done, (), bool)
        is_time_limit = np.array([info.get("TimeLimit.truncated", False) for info in infos], bool)
        action_dtype = self._maybe_cast_dtype(self.action_space.dtype)
        rows = {
            "observation": self._observations(obs),
            "action": self._per_env(action, (self.action_dim,), action_dtype),
            "reward": self._per_env(reward, (), np.float32),
            "terminated": is_last & ~is_time_limit,
            "truncated": is_last & is_time_limit,
            "next_observation": self._observations(next_obs),
        }
        self._connect().add(rows, is_last)

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> Any:
        """Waits for a batch of transitions, and normalizes it by the statistics that `env` has."""
        batch = self._connect().sample(batch_size)
        self.sample_age = batch.age
        rows = batch.data
        steps = _steps_in_first_episode(batch)
        first = np.s_[:, 0]
        final = (np.arange(batch_size), steps - 1)

        rewards = self._normalize_reward(rows["reward"], env)
        dones = rows["terminated"] if self.handle_timeout_termination else batch.last
        fields = {
            "observations": self._observation_tensors(rows["observation"], first, env),
            "actions": self.to_torch(rows["action"][first], copy=False),
            "next_observations": self._observation_tensors(rows["next_observation"], final, env),
            "dones": self._column(dones[final]),
        }
        if self.gamma is not None and self.n_steps > 1:
            offsets = np.arange(self.n_steps)
            factors = np.where(offsets < steps[:, None], self.gamma**offsets, 0.0)
            rewards = (rewards * factors).sum(axis=1)
            fields["discounts"] = self._column(self.gamma**steps)
        fields["rewards"] = self._column(rewards)

        if isinstance(self.observation_space, spaces.Dict):
            return DictReplayBufferSamples(**fields)
        return ReplayBufferSamples(**fields)

    def size(self) -> int:
        """Returns the transitions in the buffer, whoever wrote them, divided by `n_envs`."""
        return self._connect().count_rows() // self.n_envs

    def reset(self) -> None:
        """Empties the buffer on the server, for every model that shares it."""
        self._connect().clear()

    def close(self) -> None:
        """Waits until the server has saved every transition, and disconnects until the next use."""
        connections = self._connections
        self._connections = None
        if connections is not None:
            connections.close()

    def _connect(self) -> Connections:
        if self._connections is None:
            self._connections = Connections(
                Location(*self.location),
                envs=self.n_envs,
                sequence_length=self.n_steps,
                buffer_size=self.buffer_size,
            )
        return self._connections

    def _per_env(self, values: Any, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        return np.asarray(values, dtype).reshape(self.n_envs, *shape)

    def _observations(self, observations: Any) -> Any:
        """Returns observations in the shapes and dtypes that Stable-Baselines3 stores."""
        space = self.observation_space
        if not isinstance(space, spaces.Dict):
            return self._per_env(observations, self.obs_shape, space.dtype)
        return {
            key: self._per_env(observations[key], shape, space[key].dtype)
            for key, shape in self.obs_shape.items()
        }

    def _observation_tensors(self, sequences: Any, index: Any, env: VecNormalize | None) -> Any:
        """Returns the observations at `index` of [batch, time], normalized and on the device."""
        to_torch = functools.partial(self.to_torch, copy=False)
        if not isinstance(sequences, dict):
            return to_torch(self._normalize_obs(sequences[index], env))
        observations = {key: array[index] for key, array in sequences.items()}
        normalized = self._normalize_obs(observations, env)
        return {key: to_torch(array) for key, array in normalized.items()}

    def _column(self, values: np.ndarray) -> torch.Tensor:
        return self.to_torch(values.astype(np.float32).reshape(-1, 1), copy=False)


def _steps_in_first_episode(batch: Batch) -> np.ndarray:
    """Returns how many rows of each sequence belong to the episode in which it starts."""
    is_after_end = np.logical_or.accumulate(batch.last[:, :-1], axis=1)
    return 1 + np.count_nonzero(~is_after_end, axis=1)


def _restore(location: tuple[Any, ...], options: dict[str, Any]) -> ReplayBuffer:
    """Makes the buffer that `save_replay_buffer` stored. Its files name this function."""
    addresses, buffer, timeout_seconds = location
    return replay_buffer_class(addresses, buffer=buffer, timeout_seconds=timeout_seconds)(**options)
