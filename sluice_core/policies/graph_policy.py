"""Runs a policy that is an ONNX graph, with onnxruntime and without TensorFlow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime

from sluice_client.errors import SluiceError
from sluice_client.wire.layout import RowKind
from sluice_core.spaces.actions import is_action
from sluice_core.spaces.leaves import as_input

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

    def __init__(self) -> None:
        self._state: np.ndarray | None = None
        self._next_state: np.ndarray | None = None

    def load(self, model: bytes) -> None:
        """Replaces the graph and its weights, and keeps the recurrent states."""
        self._session = open_session(model)
        self._output_names = [output.name for output in self._session.get_outputs()]
        self._action_names = list(filter(is_action, self._output_names))
        self._input_shapes = {node.name: node.shape[1:] for node in self._session.get_inputs()}

    def act(
        self, observations: Sequence[np.ndarray], rng: np.random.Generator | None, rank: float = 0
    ) -> dict[str, np.ndarray]:
        """Runs the graph, as `Policy.act` says. Raises `SluiceError` for a non-finite action."""
        inputs = self._observation_inputs(observations)
        batch_size = len(observations[0])
        for name in sorted(self._input_shapes.keys() - inputs.keys()):  # A seed decides the noise.
            shape = (batch_size, *self._input_shapes[name])
            if name == STATE:
                if self._state is None:
                    self._state = np.zeros(shape, np.float32)
                inputs[name] = self._state
            elif name == RANK:
                inputs[name] = np.full(shape, rank, np.float32)
            elif rng is None:
                inputs[name] = np.zeros(shape, np.float32)
            elif name == NORMAL_NOISE:
                inputs[name] = rng.standard_normal(shape, np.float32)
            elif name == UNIFORM_NOISE:
                inputs[name] = rng.random(shape, np.float32)
            else:
                inputs[name] = rng.gumbel(size=shape).astype(np.float32)
        arrays = self._session.run(self._output_names, inputs)
        outputs = dict(zip(self._output_names, arrays, strict=True))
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

    def _observation_inputs(self, observations: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        return {observation_input(i): as_input(array) for i, array in enumerate(observations)}
