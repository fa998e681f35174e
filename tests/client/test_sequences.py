"""A `Reader` cuts the sequences that it was asked for, and weighs them by their priorities."""

import numpy as np
import pytest

from sluice_client import Reader
from tests.support.client_rows import read, write
from tests.support.server_command import until

# Three episodes, and the start of a fourth.
NUMBERS = [1, 2, 3, 4, 11, 12, 21, 31, 32]
LAST = np.isin(NUMBERS, [4, 12, 21])


@pytest.fixture(scope="module")
def episodes(server):
    buffer = server.new()
    write(server.address, buffer, NUMBERS, LAST)
    return {"address": server.address, "buffer": buffer, "batch_size": 60}


def test_sequences_stay_within_episodes_and_short_ones_are_padded(episodes):
    with Reader(**episodes, sequence_length=3) as reader:
        batch = reader.sample()
    numbers = batch.data["n"]
    assert set(map(tuple, numbers.tolist())) == {(1, 2, 3), (2, 3, 4), (11, 12, 0), (21, 0, 0)}
    assert (batch.mask == (numbers != 0)).all()
    assert (batch.last == np.isin(numbers, [4, 12, 21])).all()


def test_sequences_across_episodes_show_the_ends(episodes):
    with Reader(**episodes, sequence_length=3, stride=3, episodes="across") as reader:
        batch = reader.sample()
    assert set(map(tuple, batch.data["n"].tolist())) == {(1, 2, 3), (4, 11, 12), (21, 31, 32)}
    assert batch.mask.all()
    assert (batch.last == np.isin(batch.data["n"], [4, 12, 21])).all()


def test_a_sequence_length_of_one_keeps_the_time_axis(episodes):
    with Reader(**episodes, sequence_length=1) as reader:
        batch = next(iter(reader))
    assert batch.data["n"].shape == batch.mask.shape == batch.last.shape == (60, 1)


def test_what_the_buffer_cannot_do_is_refused_with_its_config_key(episodes):
    section = f"replay.buffers.{episodes['buffer']}"
    with pytest.raises(ValueError, match=rf"{section}.sequence_length \(4\)"):
        Reader(**episodes, sequence_length=5)
    with Reader(**episodes) as reader, pytest.raises(ValueError, match=f"{section}.prioritized"):
        reader.update_priorities(reader.sample().key, np.ones(60))


def test_priorities_change_the_draws_and_the_weights_undo_them(server):
    buffer = server.new("prioritized")
    write(server.address, buffer, [0])
    write(server.address, buffer, [1])
    with Reader(server.address, buffer=buffer, batch_size=64) as reader:
        batch = reader.sample()
        reader.update_priorities(batch.key, np.where(batch.data["n"] == 1, 3.0, 1.0))
        until(lambda: (reader.sample().weight != 1).all(), "the new priorities")
        batch = reader.sample()
        assert 0.65 < np.mean(read(reader, batches=10)) < 0.85
    # Under uniform draws each row has a half, and now they have a quarter and three quarters.
    assert batch.weight == pytest.approx(np.where(batch.data["n"] == 1, 2 / 3, 2))


def test_a_read_once_buffer_gives_each_row_once_and_shuffled(server):
    buffer = server.new("once")
    write(server.address, buffer, range(600))
    with Reader(server.address, buffer=buffer, batch_size=100) as reader:
        numbers = read(reader, batches=6)
    assert numbers != sorted(numbers) == list(range(600))
