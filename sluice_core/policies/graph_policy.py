"""Runs a policy that is an ONNX graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime

from sluice_client.errors import SluiceError
from sluice_client.wire.layout import RowKind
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
            stepped, began = (
                kinds[:, None] == kind.value for kind in (RowKind.STEP, RowKind.RESET)
            )
            self._state = np.where(stepped, self._next_state, self._state * ~began)

    def _feed(self, observations: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        return {observation_input(i): as_input(array) for i, array in enumerate(observations)}
