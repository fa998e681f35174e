"""Whole nests as pieces of bytes, and back."""

import collections
import sys

import hypothesis
import ml_dtypes
import numpy as np
import pytest
from hypothesis.extra import numpy as numpy_strategies

from sluice_client.errors import DataError
from sluice_client.nests import bfloat16
from sluice_client.nests.arrays import FIELD_DTYPES
from sluice_client.nests.packing import PackedNest, unpack
from sluice_client.wire.weights import MOST_ARRAY_BYTES, PIECE_BYTES

ALL_16_BITS = np.arange(1 << 16, dtype=np.uint16)


def round_trip(nest):
    packed = PackedNest(nest)
    return unpack(packed.pieces(), packed.nbytes)


@hypothesis.given(
    numpy_strategies.arrays(
        hypothesis.strategies.sampled_from(FIELD_DTYPES),
        numpy_strategies.array_shapes(min_dims=0, min_side=0),
    )
)
def test_any_array_comes_back_exactly_and_writable(array):
    for given, found in zip([array, array.T], round_trip([array, array.T]), strict=True):
        assert (found.dtype, found.shape) == (given.dtype, given.shape)
        assert found.tobytes() == given.tobytes()
        assert isinstance(found, np.ndarray) and found.flags.writeable


def test_containers_and_the_order_of_keys_are_kept():
    pair = collections.namedtuple("Pair", "left right")
    nest = collections.OrderedDict(z=[1, (2.5,)], a={3: None, "b/c": pair(True, {})})
    found = round_trip(nest)
    assert found == nest and list(found) == ["z", "a"] and found["a"]["b/c"].left


@pytest.mark.parametrize("extra_bytes", [-1, 0, 1])
def test_all_pieces_but_the_last_are_full(extra_bytes):
    header_bytes = PackedNest(np.zeros(PIECE_BYTES, np.uint8)).nbytes - PIECE_BYTES
    array = np.resize(np.arange(251, dtype=np.uint8), 2 * PIECE_BYTES - header_bytes + extra_bytes)
    sizes = [len(piece) for piece in PackedNest(array).pieces()]
    assert set(sizes[:-1]) == {PIECE_BYTES} and sizes[-1] > 0
    assert sum(sizes) == 2 * PIECE_BYTES + extra_bytes
    assert np.array_equal(round_trip(array), array)


def test_every_bfloat16_keeps_its_bits():
    values = ALL_16_BITS.view(ml_dtypes.bfloat16)
    found, scalar = round_trip([values, values[16256]])
    assert found.dtype == values.dtype and np.array_equal(found.view(np.uint16), ALL_16_BITS)
    assert scalar.dtype == values.dtype and scalar.shape == () and scalar == 1


def test_every_bfloat16_of_pytorch_becomes_the_equal_float32():
    widened = bfloat16.from_bits(ALL_16_BITS.view(np.int16), bfloat16.OF_TORCH)
    expected = ALL_16_BITS.view(ml_dtypes.bfloat16).astype(np.float32)
    assert widened.dtype == np.float32 and np.array_equal(widened, expected, equal_nan=True)


def test_bfloat16_without_its_package_names_the_fix(monkeypatch):
    values = np.ones(2, ml_dtypes.bfloat16)
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(DataError, match="pip install ml_dtypes"):
        round_trip(values)


def test_what_is_not_a_number_is_refused_by_its_path():
    with pytest.raises(DataError, match="model/name holds"):
        PackedNest({"model": {"name": "policy"}})


def test_the_limit_is_exact_and_is_checked_before_any_copy():
    at_the_limit = np.broadcast_to(np.uint8(0), MOST_ARRAY_BYTES)
    assert PackedNest(at_the_limit).nbytes > 2**31
    with pytest.raises(DataError, match="2,147,483,649 bytes, and the limit is 2,147,483,648"):
        PackedNest([at_the_limit, True])


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (b"[3]", b"[9]", "size"),
        (b"float64", b"object_", "does not know"),
        (b"{", b"[", "malformed"),
    ],
)
def test_malformed_bytes_are_refused(old, new, complaint):
    [piece] = PackedNest(np.zeros(3)).pieces()
    with pytest.raises(DataError, match=complaint):
        unpack([piece.replace(old, new)], len(piece))
    with pytest.raises(DataError, match="end early"):
        unpack([piece[:-1]], len(piece))
