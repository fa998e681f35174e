"""Runs a policy that is an ONNX graph, with onnxruntime and without TensorFlow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime

from sluice_client.errors import SluiceError
from sluice_client.wire.layout import RowKind
from sluice_core.spaces.actions import is_action
from sluice_core.spaces.leaves import as_input

from .bound_graph import BoundGraph
from .policy import (
    NEXT_STATE,
    NORMAL_NOISE,
    RANK,
    STATE,
    STATE_COLUMN,
    UNIFORM_NOISE,
    observation_input,
)

_LOG_ONLY_FATAL_ERRORS = 4


def open_session(model: bytes) -> Any:
    """Returns an onnxruntime session that runs `model` on one thread of the CPU."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = _LOG_ONLY_FATAL_ERRORS
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class GraphPolicy:
    """A `Policy` whose model is an ONNX graph.

    The graph itself is deterministic. It takes its exploration noise as an input, whose name says
    which distribution to draw, so this class knows nothing of the algorithm.
    """

    _graph: BoundGraph

    def __init__(self) -> None:
        self._state: np.ndarray | None = None
        self._next_state: np.ndarray | None = None
        # `_bind` sets these, at the first call with each model and each size of batch.
        self._bound_shapes: list[tuple[int, ...]] | None = None  # Those of the observations.
        self._observation_names: list[str] = []
        self._other_input_names: list[str] = []

    def load(self, model: bytes) -> None:
        """Replaces the graph and its weights, and keeps the recurrent states."""
        self._session = open_session(model)
        output_names = [output.name for output in self._session.get_outputs()]
        self._action_names = list(filter(is_action, output_names))
        self._input_shapes = {node.name: node.shape[1:] for node in self._session.get_inputs()}
        self._bound_shapes = None

    def act(
        self, observations: Sequence[np.ndarray], rng: np.random.Generator | None, rank: float = 0
    ) -> dict[str, np.ndarray]:
        """Runs the graph, as `Policy.act` says. Raises `SluiceError` for a non-finite action."""
        if [array.shape for array in observations] != self._bound_shapes:
            self._bind(observations)
        inputs = self._graph.inputs
        for name, array in zip(self._observation_names, observations, strict=True):
            inputs[name][...] = array
        for name in self._other_input_names:
            self._fill(name, inputs[name], rng, rank)
        outputs = self._graph.run()
        for name in self._action_names:
            if np.count_nonzero(np.isfinite(outputs[name])) < outputs[name].size:
                raise SluiceError(
                    "The policy gave an action that is not finite. Check that the observations "
                    "fit float32, or lower agent.learning_rate."
                )
        if self._state is not None:
            self._next_state = outputs.pop(NEXT_STATE)
            outputs[STATE_COLUMN] = self._state
        return outputs

    def advance(self, kinds: np.ndarray, rewards: np.ndarray) -> None:
        """Moves on the state of each environment that stepped, and zeroes it after a reset."""
        if self._state is not None and self._next_state is not None:
            stepped = kinds[:, None] == RowKind.STEP.value
            was_reset = kinds[:, None] == RowKind.RESET.value
            self._state = np.where(stepped, self._next_state, self._state * ~was_reset)

    def _bind(self, observations: Sequence[np.ndarray]) -> None:
        """Makes the arrays that the graph reads, for observations of these shapes."""
        batch_size = len(observations[0])
        if self._state is not None and len(self._state) != batch_size:
            raise ValueError(
                f"A policy with {len(self._state)} states got a batch of {batch_size}. "
                "Make a new policy for another number of environments."
            )
        examples = self._observation_inputs(observations)
        self._observation_names = list(examples)
        # They are sorted so that a seed decides which input gets which noise.
        self._other_input_names = sorted(self._input_shapes.keys() - examples.keys())
        for name in self._other_input_names:
            examples[name] = np.zeros((batch_size, *self._input_shapes[name]), np.float32)
        if self._state is None:
            self._state = examples.get(STATE)
        self._graph = BoundGraph(self._session, examples)
        self._bound_shapes = [array.shape for array in observations]

    def _fill(
        self, name: str, array: np.ndarray, rng: np.random.Generator | None, rank: float
    ) -> None:
        """Writes the value of an input that is not an observation into its array."""
        if name == STATE:
            array[...] = self._state
        elif name == RANK:
            array.fill(rank)
        elif rng is None:
            array.fill(0)
        elif name == NORMAL_NOISE:
            rng.standard_normal(dtype=np.float32, out=array)
        elif name == UNIFORM_NOISE:
            rng.random(dtype=np.float32, out=array)
        else:
            array[...] = rng.gumbel(size=array.shape)

    def _observation_inputs(self, observations: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """Returns the observations in the dtypes that the graph takes, by its inputs' names."""
        return {observation_input(i): as_input(array) for i, array in enumerate(observations)}
