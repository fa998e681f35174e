"""When a `Compressor` tries to compress, and when it leaves data alone."""

from unittest import mock

import cramjam
import numpy as np
import zstandard

from sluice_client.wire.compression import Compressor

NOISE = np.random.default_rng(0).bytes(3000)
BLANK = bytes(3000)


def count_skips(compressor):
    """Offers data that shrinks until it is compressed, and returns how often it was not."""
    return next(count for count in range(100) if compressor.compress(BLANK) is not None)


def test_data_that_shrinks_is_compressed_every_time():
    compressor = Compressor()
    for _ in range(3):
        assert bytes(cramjam.zstd.decompress(compressor.compress(BLANK))) == BLANK


def test_data_must_shrink_by_a_third():
    assert Compressor().compress(NOISE[:1900] + BLANK[:1100]) is not None
    assert Compressor().compress(NOISE[:2100] + BLANK[:900]) is None


def test_no_data_is_left_raw():
    assert Compressor().compress(b"") is None


def test_each_failure_doubles_the_skips_up_to_64(monkeypatch):
    zstd = mock.Mock(wraps=zstandard.ZstdCompressor())
    monkeypatch.setattr(zstandard, "ZstdCompressor", lambda level: zstd)
    compressor = Compressor()
    attempts = []
    for piece in range(270):
        assert compressor.compress(NOISE) is None
        if zstd.compress.call_count > len(attempts):
            attempts.append(piece)
    assert (np.diff(attempts) - 1).tolist() == [1, 2, 4, 8, 16, 32, 64, 64, 64]


def test_a_success_ends_the_skipping_and_starts_it_afresh():
    compressor = Compressor()
    for _ in range(200):
        compressor.compress(NOISE)
    assert 0 < count_skips(compressor) <= 64
    assert count_skips(compressor) == 0
    compressor.compress(NOISE)
    assert count_skips(compressor) == 1
