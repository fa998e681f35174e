"""A read-once table gives each sequence once, however late its blocks arrive."""

import concurrent.futures
import time

import numpy as np
import pytest

from sluice import ReplayServer, SequenceStream
from sluice_client.network import read_once_fetcher
from sluice_client.network.connection import Connection
from sluice_client.wire.tables import TRAINING_TABLE
from tests.support import processes, steps
from tests.support.delay import delayed

STEPS = 400


@pytest.fixture
def server():
    with ReplayServer({"replay": {"block_length": 16, "read_once": True}}) as server:
        steps.write(server, steps.episodes([STEPS]))
        yield server


def first_numbers(address, **options):
    with SequenceStream(address, sequence_length=2, batch_size=1000, **options) as stream:
        batches = list(stream.as_numpy(until_empty=True))
    return [number for batch in batches for number in batch["observation/number"][:, 0].tolist()]


def test_blocks_that_are_held_up_after_they_left_the_table_are_waited_for(server, monkeypatch):
    take = Connection._take_one_by_one

    def held_up(*arguments):
        blocks = list(take(*arguments))
        time.sleep(0.5)
        return blocks

    monkeypatch.setattr(Connection, "_take_one_by_one", held_up)
    monkeypatch.setattr(read_once_fetcher.ReadOnceFetcher.__init__, "__defaults__", (0.05,))
    assert sorted(first_numbers(server)) == list(range(STEPS))


def test_distant_readers_that_ask_for_the_same_blocks_share_them_and_end(server):
    with (
        delayed(server.address, 0.2) as relay,
        concurrent.futures.ThreadPoolExecutor(3) as threads,
    ):
        shares = list(threads.map(first_numbers, [relay] * 3))
    assert sorted(number for share in shares for number in share) == list(range(STEPS))


def test_a_reader_that_has_ended_takes_no_more_blocks(server):
    with Connection(server.address) as connection:
        size = connection.table_status(TRAINING_TABLE).size
        assert len(list(connection._take_one_by_one(TRAINING_TABLE, size + 5))) == size
        steps.write(server, steps.episodes([STEPS]))
        processes.until(lambda: connection.table_status(TRAINING_TABLE).size == size, "the blocks")


def test_a_seed_decides_the_order(server):
    first = first_numbers(server, seed=1)
    steps.write(server, steps.episodes([STEPS]))
    assert first_numbers(server, seed=1) == first


def test_until_empty_reads_a_field_of_size_zero():
    calls = [call._replace(action=np.zeros((0, 3), np.float32)) for call in steps.episodes([5])]
    with ReplayServer({"replay": {"read_once": True}}) as server:
        steps.write(server, calls)
        with SequenceStream(server, sequence_length=2, batch_size=3) as stream:
            shapes = [batch.action.shape for batch in stream.as_dataset(until_empty=True)]
    assert shapes == [(3, 2, 0, 3), (2, 2, 0, 3)]
