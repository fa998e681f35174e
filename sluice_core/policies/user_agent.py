"""A user's own TF-Agents agent, and its policies as actors run them: in TensorFlow."""

import contextlib
import inspect
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium.spaces import Box
from tf_agents.agents import TFAgent
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import StepType, time_step

from sluice_client.errors import ConfigError, SluiceError
from sluice_client.wire.layout import Field, RowKind
from sluice_core import user_code
from sluice_core.spaces import leaves as spaces
from sluice_core.spaces.leaves import Leaf


def build(
    factory_name: str, kwargs: dict[str, Any], leaves: Sequence[Leaf], action_space: Any
) -> Any:
    with contextlib.suppress(RuntimeError):  # The learner has chosen its devices by now.
        tf.config.set_visible_devices([], "GPU")
    observation = spaces.nest(leaves, [_observation_spec(leaf) for leaf in leaves])
    if spaces.is_discrete(action_space):
        action = BoundedTensorSpec((), tf.int64, 0, action_space.n - 1, "action")
    else:
        low, high = (_bound(b, np.float32) for b in (action_space.low, action_space.high))
        action = BoundedTensorSpec(action_space.shape, tf.float32, low, high, "action")
    factory = user_code.find_callable("agent.factory", factory_name)
    specs = time_step.time_step_spec(observation), action
    try:
        inspect.signature(factory).bind(*specs, **kwargs)
    except TypeError as error:
        raise ConfigError(
            f"agent.factory must take a time step spec, an action spec and agent.kwargs: {error}."
        ) from None
    agent = factory(*specs, **kwargs)
    if not isinstance(agent, TFAgent):
        raise ConfigError(f"agent.factory must return a TFAgent, not {type(agent).__name__}.")
    agent.initialize()
    return agent


def _observation_spec(leaf: Leaf) -> tf.TensorSpec:
    dtype, space = spaces.input_dtype(leaf.field.dtype), leaf.space
    if isinstance(space, Box):
        low, high = _bound(space.low, dtype), _bound(space.high, dtype)
    elif spaces.is_discrete(space):
        low, high = space.start, space.start + space.n - 1
    else:
        return tf.TensorSpec(leaf.stacked.shape, dtype)
    return BoundedTensorSpec(leaf.stacked.shape, dtype, low, high)


def _bound(bound: np.ndarray, dtype: Any) -> Any:
    """A scalar where it can be, as several of TF-Agents' networks need."""
    with np.errstate(over="ignore"):
        bound = bound.astype(dtype)
    return bound.flat[0] if len(np.unique(bound)) == 1 else bound


def extras(agent: Any) -> list[Field]:
    """The columns that hold the collect policy's info, flattened."""
    specs = enumerate(tf.nest.flatten(agent.collect_policy.info_spec))
    return [Field(("extras", place), spec.dtype.name, tuple(spec.shape)) for place, spec in specs]


def first_action(action_space: Any) -> int:
    """TF-Agents counts discrete actions from 0."""
    return int(action_space.start) if spaces.is_discrete(action_space) else 0


def policy_variables(agent: Any) -> list[tf.Variable]:
    found = [*agent.collect_policy.variables(), *agent.policy.variables(), agent.train_step_counter]
    return list({id(variable): variable for variable in found}.values())


def serialize(agent: Any) -> bytes:
    file = io.BytesIO()
    np.savez(file, *(variable.numpy() for variable in policy_variables(agent)))
    return file.getvalue()


class UserPolicy:
    """The agent's `collect_policy` or, without noise, its `policy`."""

    def __init__(self, agent: Any, leaves: Sequence[Leaf], action_space: Any) -> None:
        self._agent = agent
        self._leaves, self._first_action = leaves, first_action(action_space)
        self._names = [field.name for field in extras(self._agent)]
        self._has_begun = False

    def load(self, model: bytes) -> None:
        variables = policy_variables(self._agent)
        with np.load(io.BytesIO(model), allow_pickle=False) as file:
            arrays = list(file.values())
        if [array.shape for array in arrays] != [tuple(v.shape) for v in variables]:
            raise ConfigError(
                "agent.factory makes other networks here than the weights are for. "
                "Give every role the same code and agent.kwargs."
            )
        for variable, array in zip(variables, arrays, strict=True):
            variable.assign(array)

    def act(
        self, observations: Sequence[np.ndarray], rng: np.random.Generator | None, rank: float = 0
    ) -> dict[str, np.ndarray]:
        if not self._has_begun:
            self._begin(len(observations[0]), rng)
        inputs = list(map(spaces.as_input, observations))
        action, info, state = tf.nest.map_structure(
            lambda tensor: tensor.numpy(),
            self._call(inputs, self._step_types, self._rewards, self._state),
        )
        if not np.isfinite(action).all():
            raise SluiceError("The policy gave an action that is not finite. Check the agent.")
        self._next_state = state
        info = dict(zip(self._names, info, strict=True)) if rng is not None else {}
        return {"action": action + self._first_action, **info}

    def advance(self, kinds: np.ndarray, rewards: np.ndarray) -> None:
        if not self._has_begun:
            return
        stepped, began = kinds == RowKind.STEP.value, kinds == RowKind.RESET.value
        self._step_types[stepped], self._step_types[began] = StepType.MID, StepType.FIRST
        self._rewards[stepped | began] = rewards[stepped | began]
        for now, following, first in zip(self._state, self._next_state, self._first, strict=True):
            now[stepped], now[began] = following[stepped], first[began]

    def _begin(self, count: int, rng: np.random.Generator | None) -> None:
        policy = self._agent.policy if rng is None else self._agent.collect_policy
        tf.random.set_seed(0 if rng is None else int(rng.integers(2**31)))
        self._first = [part.numpy() for part in tf.nest.flatten(policy.get_initial_state(count))]
        self._state = [part.copy() for part in self._first]
        self._step_types = np.full(count, StepType.FIRST)
        self._rewards = np.zeros(count, np.float32)

        @tf.function(autograph=False)  # As TF-Agents compiles its policies.
        def call(inputs: Any, step_types: Any, rewards: Any, state: Any) -> Any:
            observation = spaces.nest(self._leaves, inputs)
            step = policy.action(
                time_step.TimeStep(step_types, rewards, tf.ones_like(rewards), observation),
                tf.nest.pack_sequence_as(policy.policy_state_spec, state),
            )
            return step.action, tf.nest.flatten(step.info), tf.nest.flatten(step.state)

        self._call, self._has_begun = call, True
