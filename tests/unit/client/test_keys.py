"""Keys that lost bits on their way back to `update_priorities` are refused, with the fix."""

import numpy as np
import pytest

from sluice_client.errors import DataError
from sluice_client.reading.keys import whole_keys

KEYS = np.random.default_rng(0).integers(-(2**63), 2**63, 1000)


@pytest.mark.parametrize("given", [KEYS, KEYS.view(np.uint64), KEYS.tolist(), KEYS.astype(object)])
def test_whole_keys_pass_in_any_form(given):
    assert whole_keys(given).tolist() == KEYS.tolist()


def test_no_keys_pass_and_so_does_each_key_alone():
    assert whole_keys([]).size == 0
    assert [whole_keys([key, key])[0] for key in KEYS] == KEYS.tolist()


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int16", "float32", "float64"])
def test_keys_that_were_cast_are_refused_even_if_they_were_cast_back(dtype):
    cast = KEYS[:8].astype(dtype)
    for given in (cast, cast[0], cast.tolist(), cast.astype(np.int64)):
        with pytest.raises(DataError, match="give them back as the int64"):
            whole_keys(given)
