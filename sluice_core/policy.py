"""Runs the ONNX policy that the learner publishes and saves."""

from collections.abc import Sequence

import numpy as np
import onnxruntime

from .errors import SluiceError

# A graph takes `observation_input(i)` for each array of the observation, and one of these.
NORMAL_NOISE = "normal_noise"
GUMBEL_NOISE = "gumbel_noise"


def observation_input(index: int) -> str:
    return f"observation_{index}"


class Policy:
    """Gives the columns of a row that the policy decides: the action and its extras."""

    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._outputs = [output.name for output in self._session.get_outputs()]
        inputs = {node.name: node for node in self._session.get_inputs()}
        self._noise = inputs[NORMAL_NOISE if NORMAL_NOISE in inputs else GUMBEL_NOISE]

    def act(
        self, observations: Sequence[np.ndarray], rng: np.random.Generator | None
    ) -> dict[str, np.ndarray]:
        """Acts on a batch. Without `rng` the noise is at rest, and the action is the likeliest."""
        shape = (len(observations[0]), self._noise.shape[1])
        if rng is None:
            noise = np.zeros(shape, np.float32)
        elif self._noise.name == NORMAL_NOISE:
            noise = rng.standard_normal(shape, np.float32)
        else:
            noise = rng.gumbel(size=shape).astype(np.float32)
        feed = {observation_input(i): as_input(array) for i, array in enumerate(observations)}
        feed[self._noise.name] = noise
        outputs = dict(zip(self._outputs, self._session.run(None, feed), strict=True))
        if not np.isfinite(outputs["action"]).all():
            raise SluiceError(
                "The policy gave an action that is not finite. Check that the observations fit "
                "float32, or lower agent.learning_rate."
            )
        return outputs


def input_dtype(dtype: str | np.dtype) -> str:
    """Networks take bytes, integers or float32, because ONNX has few operators for the others."""
    dtype = np.dtype(dtype)
    return "uint8" if dtype == np.uint8 else "float32" if dtype.kind == "f" else "int64"


def as_input(array: np.ndarray) -> np.ndarray:
    return array.astype(input_dtype(array.dtype), copy=False)
