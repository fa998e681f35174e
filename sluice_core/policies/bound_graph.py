"""Runs an ONNX graph again and again on the same arrays."""

from typing import Any

import numpy as np
from onnxruntime import OrtValue


class BoundGraph:
    """An onnxruntime session whose inputs and outputs stay at fixed places in memory.

    For a small network, checking and wrapping new arrays at each call takes a third of the call. So
    the caller writes into `inputs`, and then calls `run`. It belongs to one thread.

    Args:
        session: The graph. The shapes of its outputs must depend on its inputs' shapes alone, and
            no output may be one of its inputs.
        examples: An array with the shape and the dtype of each input, by name.

    Attributes:
        inputs: The arrays that the graph reads, which begin as zeros. Change them in place.
    """

    def __init__(self, session: Any, examples: dict[str, np.ndarray]) -> None:
        self.inputs = {name: np.zeros(array.shape, array.dtype) for name, array in examples.items()}
        self._session = session
        self._outputs: dict[str, np.ndarray] = {}
        self._binding: Any = None

    def run(self) -> dict[str, np.ndarray]:
        """Returns the outputs for what `inputs` now holds. Later runs do not change them."""
        if self._binding is None:
            self._run_and_bind()
        else:
            self._session.run_with_iobinding(self._binding)
        return {name: array.copy() for name, array in self._outputs.items()}

    def _run_and_bind(self) -> None:
        """Makes the first run, which checks the inputs and shows the shapes of the outputs."""
        names = [output.name for output in self._session.get_outputs()]
        arrays = self._session.run(names, self.inputs)
        self._outputs = {name: array.copy() for name, array in zip(names, arrays, strict=True)}
        binding = self._session.io_binding()
        # On the CPU, such an `OrtValue` shares its array's memory.
        for name, array in self.inputs.items():
            binding.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(array))
        for name, array in self._outputs.items():
            binding.bind_ortvalue_output(name, OrtValue.ortvalue_from_numpy(array))
        self._binding = binding
