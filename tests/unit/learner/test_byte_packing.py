"""Bytes that are packed into words come back as they were, in whichever rows are gathered."""

import numpy as np
import pytest
import tensorflow as tf

from learner.algorithms import byte_packing


@pytest.mark.parametrize(
    ("row_shape", "use_xla"),
    [((), False), ((0,), False), ((4, 2, 3), False), ((5, 3), False), ((5, 3), True)],
)
def test_gathered_rows_unpack_to_the_same_bytes(row_shape, use_xla):
    array = np.random.default_rng(0).integers(256, size=(6, *row_shape), dtype=np.uint8)
    spec = tf.TensorSpec((None, *row_shape), tf.uint8)
    rows = [5, 0, 0, 3]

    def gather(packed):
        return byte_packing.unpack(tf.gather(packed, rows), spec)

    signature = [byte_packing.packed_spec(spec)]
    function = tf.function(gather, signature, autograph=False, jit_compile=use_xla)
    np.testing.assert_array_equal(function(byte_packing.pack(array)), array[rows], strict=True)


def test_atari_frames_are_packed_without_a_copy():
    frames = np.zeros((3, 4, 84, 84), np.uint8)
    assert np.shares_memory(byte_packing.pack(frames), frames)
