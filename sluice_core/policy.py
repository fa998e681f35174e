"""Runs the policy that the learner publishes and saves."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import onnxruntime

from .config_agents import CustomConfig
from .environments import Task
from .errors import SluiceError
from .layout import Kind
from .spaces import as_input

# A graph takes `observation_input(i)` for each array of the observation, and one kind of noise.
NORMAL_NOISE = "normal_noise"
GUMBEL_NOISE = "gumbel_noise"
UNIFORM_NOISE = "uniform_noise"
# It may also take the actor's place among the actors, from 0 to 1, and a recurrent state.
RANK = "rank"
STATE, NEXT_STATE = "recurrent_state", "next_recurrent_state"
STATE_COLUMN = "extras/state"


def observation_input(index: int) -> str:
    return f"observation_{index}"


class Policy(Protocol):
    """Acts for one batch of environments, and keeps their recurrent states across new weights."""

    def load(self, model: bytes) -> None: ...

    def act(
        self, observations: Sequence[np.ndarray], rng: np.random.Generator | None, rank: float = 0
    ) -> dict[str, np.ndarray]:
        """The columns of a row that the policy decides. Without `rng`, the likeliest action."""

    def advance(self, kinds: np.ndarray, rewards: np.ndarray) -> None:
        """Learns what became of the last actions: some were taken, and some episodes began."""


def for_task(task: Task, model: bytes | None = None) -> Policy:
    policy: Policy = GraphPolicy()
    if isinstance(task.agent, CustomConfig):
        from .user_agent import UserPolicy  # It imports TensorFlow.

        policy = UserPolicy(task.agent, task.observations, task.action_space)
    if model is not None:
        policy.load(model)
    return policy


def open_session(model: bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class GraphPolicy:
    """An ONNX graph."""

    def __init__(self) -> None:
        self._state: np.ndarray | None = None
        self._next_state: np.ndarray | None = None

    def load(self, model: bytes) -> None:
        self._session = open_session(model)
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._shapes = {node.name: node.shape[1:] for node in self._session.get_inputs()}

    def act(
        self, observations: Sequence[np.ndarray], rng: np.random.Generator | None, rank: float = 0
    ) -> dict[str, np.ndarray]:
        feed, count = self._feed(observations), len(observations[0])
        for name in self._shapes.keys() - feed.keys():
            shape = (count, *self._shapes[name])
            if name == STATE:
                if self._state is None:
                    self._state = np.zeros(shape, np.float32)
                feed[name] = self._state
            elif name == RANK or rng is None:
                feed[name] = np.full(shape, rank if name == RANK else 0, np.float32)
            elif name == NORMAL_NOISE:
                feed[name] = rng.standard_normal(shape, np.float32)
            elif name == UNIFORM_NOISE:
                feed[name] = rng.random(shape, np.float32)
            else:
                feed[name] = rng.gumbel(size=shape).astype(np.float32)
        outputs = dict(zip(self._outputs, self._session.run(self._outputs, feed), strict=True))
        if np.count_nonzero(np.isfinite(outputs["action"])) < outputs["action"].size:
            raise SluiceError(
                "The policy gave an action that is not finite. Check that the observations fit "
                "float32, or lower agent.learning_rate."
            )
        if self._state is not None:
            self._next_state, outputs[STATE_COLUMN] = outputs.pop(NEXT_STATE), self._state
        return outputs

    def advance(self, kinds: np.ndarray, rewards: np.ndarray) -> None:
        if self._state is not None and self._next_state is not None:
            stepped, began = (kinds[:, None] == kind.value for kind in (Kind.STEP, Kind.RESET))
            self._state = np.where(stepped, self._next_state, self._state * ~began)

    def _feed(self, observations: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        return {observation_input(i): as_input(array) for i, array in enumerate(observations)}
