"""Copying runs of rows, which must give what plain slices give."""

import numpy as np
import pytest

from sluice_client.reading.runs import take_runs


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "float32", "complex128"])
@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 5)])
@pytest.mark.parametrize("starts", [[], [12, 0, 3, 3, 4]])
def test_runs_are_writable_copies_of_the_columns_slices(dtype, shape, starts):
    column = np.random.default_rng(0).integers(3, size=(20, *shape)).astype(dtype)
    runs = take_runs(column, np.array(starts, np.int64), 8)
    assert (runs.shape, runs.dtype) == ((len(starts), 8, *shape), column.dtype)
    assert runs.tolist() == [column[start : start + 8].tolist() for start in starts]
    assert runs.flags.writeable
    assert not np.shares_memory(runs, column)
