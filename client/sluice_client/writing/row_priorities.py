"""Checks the priorities that a user gives a writer along with its rows."""

from typing import Any

import numpy as np

from sluice_client.errors import DataError
from sluice_client.nests.arrays import as_numbers
from sluice_client.wire import priorities


def row_priorities(priority: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Returns a priority for each row, as a new float32 array of this shape.

    Args:
        priority: One number for all the rows, or an array of NumPy, PyTorch or JAX with one for
            each.
        shape: The axes of the rows: time, environments, both or neither.

    Raises:
        DataError: It has another shape, or a value is negative, NaN or too large.
    """
    given = as_numbers(("priority",), priority)
    if given.shape not in (shape, ()):
        wanted = f"a single number, or have shape {shape}" if shape else "a single number"
        raise DataError(f"priority has shape {given.shape}, but it must be {wanted}.")
    try:
        priorities.check(given.astype(np.float64))  # The limit does not fit in a float16.
    except DataError as error:
        raise DataError(f"The writer took no row of this call: {error}.") from None
    return np.full(shape, given, np.float32)
