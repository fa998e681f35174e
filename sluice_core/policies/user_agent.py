"""Makes a user's own TF-Agents agent, and runs its policies in TensorFlow for actors or evaluation.

This module imports TensorFlow, so it is imported only when a config has `agent.type: custom`.
"""

import contextlib
import inspect
import io
from collections.abc import Iterable, Sequence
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
from sluice_core.spaces.leaves import Leaf, as_input, input_dtype, is_discrete, nest


def build(
    factory_name: str, kwargs: dict[str, Any], leaves: Sequence[Leaf], action_space: Any
) -> TFAgent:
    """Calls the user's factory with the environment's specs, and returns the initialized agent.

    Args:
        factory_name: The config's `agent.factory`, as `module:function`.
        kwargs: The config's `agent.kwargs`.
        leaves: The arrays of an observation.
        action_space: The environment's.

    Raises:
        ConfigError: If the factory is not found, takes other arguments or returns no `TFAgent`.
    """
    # Only the learner may take a GPU. It has chosen its devices already, so there this call fails.
    with contextlib.suppress(RuntimeError):
        tf.config.set_visible_devices([], "GPU")
    observation_spec = nest(leaves, [_observation_spec(leaf) for leaf in leaves])
    specs = (time_step.time_step_spec(observation_spec), _action_spec(action_space))
    factory = user_code.find_callable("agent.factory", factory_name)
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
    dtype = input_dtype(leaf.field.dtype)
    shape = leaf.stacked.shape
    space = leaf.space
    if isinstance(space, Box):
        return BoundedTensorSpec(shape, dtype, _bound(space.low, dtype), _bound(space.high, dtype))
    if is_discrete(space):
        return BoundedTensorSpec(shape, dtype, space.start, space.start + space.n - 1)
    return tf.TensorSpec(shape, dtype)


def _action_spec(space: Any) -> BoundedTensorSpec:
    if is_discrete(space):
        return BoundedTensorSpec((), tf.int64, 0, space.n - 1, "action")
    low = _bound(space.low, np.float32)
    high = _bound(space.high, np.float32)
    return BoundedTensorSpec(space.shape, tf.float32, low, high, "action")


def _bound(bound: np.ndarray, dtype: Any) -> Any:
    """A `Box`'s bound, as a scalar if all its entries are equal, which several networks need."""
    with np.errstate(over="ignore"):  # A float64 bound may become infinite.
        bound = bound.astype(dtype)
    return bound.flat[0] if len(np.unique(bound)) == 1 else bound


def extra_fields(agent: TFAgent) -> list[Field]:
    """Returns the fields of a row that hold the collect policy's info, one for each array of it."""
    specs = tf.nest.flatten(agent.collect_policy.info_spec)
    return [
        Field(("extras", index), spec.dtype.name, tuple(spec.shape))
        for index, spec in enumerate(specs)
    ]


def first_action(action_space: Any) -> int:
    """Returns what to add to the agent's actions, since TF-Agents counts discrete ones from 0."""
    return int(action_space.start) if is_discrete(action_space) else 0


def policy_variables(agent: TFAgent) -> list[tf.Variable]:
    """Returns the variables that actors need, in an order that is the same in every process.

    The step counter is among them because a schedule of exploration may read it.
    """
    return without_repeats(
        [*agent.collect_policy.variables(), *agent.policy.variables(), agent.train_step_counter]
    )


def without_repeats(variables: Iterable[tf.Variable]) -> list[tf.Variable]:
    """Returns each variable once, in order. They go by identity, as variables cannot be hashed."""
    by_identity = {id(variable): variable for variable in variables}
    return list(by_identity.values())


def serialize(agent: TFAgent) -> bytes:
    """Returns the values of `policy_variables` as an .npz file, which `UserPolicy.load` reads."""
    file = io.BytesIO()
    np.savez(file, *(variable.numpy() for variable in policy_variables(agent)))
    return file.getvalue()


class UserPolicy:
    """The `Policy` of a user's agent, which acts for one batch of environments.

    It keeps what a TF-Agents policy takes besides the observation: each environment's step type,
    last reward and recurrent state. The first `act` fixes the number of environments, and which of
    the agent's two policies is used.
    """

    def __init__(self, agent: TFAgent, leaves: Sequence[Leaf], action_space: Any) -> None:
        self._agent = agent
        self._leaves = leaves
        self._first_action = first_action(action_space)
        self._info_names = [field.name for field in extra_fields(agent)]
        self._has_started = False

    def load(self, model: bytes) -> None:
        """Assigns the weights that `serialize` wrote.

        Raises:
            ConfigError: If their shapes are not those of this agent's variables.
        """
        variables = policy_variables(self._agent)
        with np.load(io.BytesIO(model), allow_pickle=False) as file:
            arrays = list(file.values())
        if [array.shape for array in arrays] != [tuple(variable.shape) for variable in variables]:
            raise ConfigError(
                "agent.factory makes other networks here than the weights are for. "
                "Give every role the same code and agent.kwargs."
            )
        for variable, array in zip(variables, arrays, strict=True):
            variable.assign(array)

    def act(
        self, observations: Sequence[np.ndarray], rng: np.random.Generator | None, rank: float = 0
    ) -> dict[str, np.ndarray]:
        """Returns the actions and info of the agent's `collect_policy`.

        Without `rng` it returns only actions, of the agent's `policy`. It does not use `rank`.

        Raises:
            SluiceError: If an action is not finite.
        """
        if not self._has_started:
            self._start(len(observations[0]), rng)
        inputs = [as_input(array) for array in observations]
        tensors = self._run_policy(inputs, self._step_types, self._rewards, self._state)
        action, info, next_state = tf.nest.map_structure(lambda tensor: tensor.numpy(), tensors)
        if not np.isfinite(action).all():
            raise SluiceError("The policy gave an action that is not finite. Check the agent.")
        self._next_state = next_state
        outputs = {"action": action + self._first_action}
        if rng is not None:
            outputs.update(zip(self._info_names, info, strict=True))
        return outputs

    def advance(self, kinds: np.ndarray, rewards: np.ndarray) -> None:
        """Records what each environment did after the last `act`: a step, a reset or neither.

        Args:
            kinds: The `RowKind` of each environment's new row.
            rewards: The reward in that row.
        """
        if not self._has_started:
            return
        stepped = kinds == RowKind.STEP.value
        was_reset = kinds == RowKind.RESET.value
        self._step_types[stepped] = StepType.MID
        self._step_types[was_reset] = StepType.FIRST
        self._rewards[stepped | was_reset] = rewards[stepped | was_reset]
        state_parts = zip(self._state, self._next_state, self._initial_state, strict=True)
        for state, next_state, initial_state in state_parts:
            state[stepped] = next_state[stepped]
            state[was_reset] = initial_state[was_reset]

    def _start(self, env_count: int, rng: np.random.Generator | None) -> None:
        """Chooses the policy, seeds TensorFlow and puts each environment at an episode's start."""
        policy = self._agent.policy if rng is None else self._agent.collect_policy
        tf.random.set_seed(0 if rng is None else int(rng.integers(2**31)))
        initial_state = tf.nest.flatten(policy.get_initial_state(env_count))
        self._initial_state = [part.numpy() for part in initial_state]
        self._state = [part.copy() for part in self._initial_state]
        self._step_types = np.full(env_count, StepType.FIRST)
        self._rewards = np.zeros(env_count, np.float32)

        @tf.function(autograph=False)  # As TF-Agents compiles its policies.
        def run_policy(inputs: Any, step_types: Any, rewards: Any, state: Any) -> Any:
            observation = nest(self._leaves, inputs)
            step = policy.action(
                time_step.TimeStep(step_types, rewards, tf.ones_like(rewards), observation),
                tf.nest.pack_sequence_as(policy.policy_state_spec, state),
            )
            return step.action, tf.nest.flatten(step.info), tf.nest.flatten(step.state)

        self._run_policy = run_policy
        self._has_started = True
