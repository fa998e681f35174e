"""A `Reader` of a prioritized buffer on real servers, beside what a plain NumPy buffer gives."""

import contextlib
import time

import numpy as np
import pytest

from sluice_client import Buffer, Reader, Writer
from tests.support.server_command import Server, server_with_storage, until

EXPONENT = 0.5
PRIORITIZED = {
    "capacity_steps": 100_000,
    "sequence_length": 4,
    "prioritized": True,
    "priority_exponent": EXPONENT,
}
BUFFERS = {
    "any": PRIORITIZED,
    "linear": PRIORITIZED | {"priority_exponent": 1},
    "small": PRIORITIZED | {"capacity_steps": 256},
}


SLOW_ON_DISK = pytest.mark.parametrize(
    "servers", ["memory", pytest.param("disk", marks=pytest.mark.long)], indirect=True
)


@pytest.fixture(scope="module", params=["memory", "disk"])
def servers(request):
    with (
        server_with_storage(request.param, **BUFFERS) as first,
        server_with_storage(request.param, **BUFFERS) as second,
    ):
        yield [first.address, second.address]


@pytest.fixture
def shards(servers):
    for name in BUFFERS:
        with Buffer(servers, name=name) as buffer:
            buffer.clear()
    return servers


@pytest.fixture
def address(shards):
    return shards[0]


def write(address, numbers, priority=None, buffer="any", last=None):
    with Writer(address, buffer=buffer) as writer:
        writer.extend({"n": np.asarray(numbers)}, last, priority)


def draw(reader, batches):
    """The number of the first row, the key and the weight of each sequence in so many batches."""
    drawn = [reader.sample() for _ in range(batches)]
    numbers = [batch.data["n"].reshape(len(batch.key), -1)[:, 0] for batch in drawn]
    keys = [batch.key for batch in drawn]
    weights = [batch.weight for batch in drawn]
    return np.concatenate(numbers), np.concatenate(keys), np.concatenate(weights)


def keys_of(reader, count):
    """The keys of the rows that are numbered from 0 to `count`."""
    found = {}

    def has_all():
        numbers, keys, _ = draw(reader, 1)
        found.update(zip(numbers.tolist(), keys.tolist(), strict=True))
        return len(found) == count

    until(has_all, "every row to be drawn")
    return np.array([found[number] for number in range(count)])


def plain_probabilities(priorities, exponent=EXPONENT):
    return priorities**exponent / (priorities**exponent).sum()


def chi_squared(numbers, probabilities):
    """Pearson's statistic for each degree of freedom, which is near 1 for a plain buffer."""
    expected = len(numbers) * probabilities
    observed = np.bincount(numbers, minlength=len(probabilities))
    return ((observed - expected) ** 2 / expected).mean()


def has_plain_weights(reader, priorities):
    numbers, _, weights = draw(reader, 1)
    return np.allclose(weights, 1 / (len(priorities) * plain_probabilities(priorities))[numbers])


@pytest.mark.parametrize("shard_count", [1, 2])
@pytest.mark.parametrize("given", ["at insert", "by update"])
@SLOW_ON_DISK
def test_draws_and_weights_are_those_of_a_plain_buffer(shards, shard_count, given):
    rng = np.random.default_rng(0)
    priorities = rng.lognormal(sigma=2, size=2000).astype(np.float32).astype(float)
    priorities[:500] *= 32  # So the smaller shard has most of the mass.
    addresses = shards[:shard_count]
    for address, numbers in [(addresses[0], np.arange(500)), (addresses[-1], np.arange(500, 2000))]:
        write(address, numbers, priorities[numbers] if given == "at insert" else None)
    if given == "by update":
        with Reader(addresses, buffer="any", batch_size=4000) as reader:
            reader.update_priorities(keys_of(reader, 2000), priorities)
    probabilities = plain_probabilities(priorities)

    with Reader(addresses, buffer="any", batch_size=4000) as reader:
        numbers, _, weights = draw(reader, 25)

    plain = rng.choice(2000, len(numbers), p=probabilities)
    assert chi_squared(numbers, probabilities) < chi_squared(plain, probabilities) + 0.3
    assert weights == pytest.approx(1 / (2000 * probabilities[numbers]), rel=1e-4)
    assert np.average(numbers, weights=weights) == pytest.approx(999.5, rel=0.03)
    assert numbers.mean() < 700


@SLOW_ON_DISK
def test_one_step_in_1000_with_100_times_the_priority_is_an_11th_of_a_large_buffers_samples(
    address,
):
    numbers = np.arange(100_000)
    write(address, numbers, np.where(numbers % 1000 == 500, 100.0, 1.0), buffer="linear")
    with Reader(address, buffer="linear", batch_size=256) as reader:
        numbers, _, weights = draw(reader, 1000)
    is_high = numbers % 1000 == 500
    assert is_high.mean() == pytest.approx(100 / 1099, abs=0.006)
    assert np.average(is_high, weights=weights) == pytest.approx(0.001, rel=0.1)


def test_a_sequence_has_the_priority_of_its_first_row_and_other_rows_do_not_skew_weights(address):
    numbers = np.arange(300)
    priorities = np.where(numbers % 10 < 7, 1.0 + numbers, 1e6)  # No sequence starts at the rest.
    write(address, numbers, priorities, last=numbers % 10 == 9)
    probabilities = plain_probabilities(np.where(numbers % 10 < 7, priorities, 0))
    with Reader(address, buffer="any", batch_size=1000, sequence_length=4) as reader:
        draw(reader, 5)  # By these, the server learns where sequences start.
        numbers, _, weights = draw(reader, 30)
    assert weights == pytest.approx(1 / (210 * probabilities[numbers]), rel=1e-4)
    assert np.bincount(numbers, minlength=300) / len(numbers) == pytest.approx(
        probabilities, abs=0.003
    )


@SLOW_ON_DISK
def test_a_strided_readers_draws_are_right_from_the_start_and_after_another_readers_batch(address):
    numbers = np.arange(64_000)
    start_priorities = np.where(numbers < 6400, 0.1, 0.01)
    write(address, numbers, np.where(numbers % 4, 1, start_priorities), buffer="linear")
    shape = {"sequence_length": 4, "stride": 4, "episodes": "across"}
    with Reader(address, buffer="linear", batch_size=256, seed=0, **shape) as reader:
        from_the_start = draw(reader, 200)
        with Reader(address, buffer="linear", batch_size=256) as other:
            other.sample()
        after_the_other = draw(reader, 400)
    for numbers, _, weights in (from_the_start, after_the_other):
        assert (numbers < 6400).mean() == pytest.approx(10 / 19, abs=0.1)
        assert weights.mean() == pytest.approx(1, abs=0.25)


@SLOW_ON_DISK
def test_the_newest_steps_are_drawn_well_although_older_ones_have_most_of_the_priority(address):
    numbers = np.arange(20_000)
    priorities = np.select([numbers < 15_000, numbers < 19_500], [1, 0.01], 0.09)
    write(address, numbers, priorities, buffer="linear")
    with Reader(address, buffer="linear", batch_size=256, newest=5000, seed=0) as reader:
        numbers, _, weights = draw(reader, 100)
    assert np.average(numbers >= 19_500, weights=weights) == pytest.approx(0.1, abs=0.06)
    stretches = [len(set(batch // 64)) for batch in numbers.reshape(100, -1)]
    assert np.mean(stretches) > 40  # The newest steps have 79.


def test_new_priorities_show_within_100_batches(address):
    write(address, np.arange(50_000))
    with Reader(address, buffer="any", batch_size=32) as reader:
        first = reader.sample()
        reader.update_priorities(first.key[:1], [1e16])
        draw(reader, 99)
        assert (reader.sample().data["n"] == first.data["n"][0]).mean() > 0.9


def test_a_new_step_gets_the_highest_priority_so_far(address):
    write(address, [0, 1])
    with Reader(address, buffer="any", batch_size=100) as reader:
        reader.update_priorities(keys_of(reader, 2), [1e20, 1e19])
        until(lambda: has_plain_weights(reader, np.array([10.0, 1.0])), "the new priorities")
    write(address, [2])
    with Reader(address, buffer="any", batch_size=100) as reader:
        assert has_plain_weights(reader, np.array([10.0, 1.0, 10.0]))


@SLOW_ON_DISK
def test_the_keys_of_evicted_steps_are_harmless(address):
    write(address, np.arange(256), buffer="small")
    with Reader(address, buffer="small", batch_size=256) as reader:
        old_keys = keys_of(reader, 256)
        write(address, np.arange(1000, 2024), buffer="small")
        reader.update_priorities(old_keys, np.full(256, 1e9))
        draw(reader, 100)
        write(address, np.arange(2024, 2088), buffer="small")
        numbers, _, weights = draw(reader, 100)
    assert numbers.max() == 2087
    assert weights == pytest.approx(1)


def test_readers_share_their_updates_and_the_last_to_arrive_counts(address):
    write(address, np.arange(4))
    with contextlib.ExitStack() as stack:
        first, second = (
            stack.enter_context(Reader(address, buffer="any", batch_size=64)) for _ in range(2)
        )
        keys = keys_of(first, 4)
        first.update_priorities(keys[:2], [4, 9])
        until(lambda: has_plain_weights(second, np.array([4.0, 9, 1, 1])), "the other's update")
        second.update_priorities(keys[1:3], [16, 25])
        until(lambda: has_plain_weights(first, np.array([4.0, 16, 25, 1])), "the other's update")


def test_priorities_outlast_a_restart_and_old_keys_then_change_nothing(run_dir):
    priorities = np.arange(1.0, 201)
    with Server(run_dir, any=PRIORITIZED) as server:
        write(server.address, np.arange(200), priority=np.full(200, 3.0))
        with Reader(server.address, buffer="any", batch_size=1000) as reader:
            keys = keys_of(reader, 200)
            reader.update_priorities(keys[:150], priorities[:150])
            priorities[150:] = 3
            until(lambda: has_plain_weights(reader, priorities), "the new priorities")
            server.stop()
            server.start()
            reader.update_priorities(keys, np.ones(200))
            time.sleep(1)  # What the reader drew before the restart has expired by then.
            assert has_plain_weights(reader, priorities)
            assert set(keys).isdisjoint(reader.sample().key)


def test_priorities_from_a_writer_outlast_a_crash(run_dir):
    priorities = np.arange(1.0, 201)
    with Server(run_dir, any=PRIORITIZED) as server:
        write(server.address, np.arange(200), priorities)
        server.kill()
        server.start()
        with Reader(server.address, buffer="any", batch_size=1000) as reader:
            assert has_plain_weights(reader, priorities)


def test_a_reader_goes_on_with_right_weights_when_a_shard_dies(address):
    with Server(any=PRIORITIZED) as doomed:
        write(address, [0, 1], priority=[1.0, 9.0])
        write(doomed.address, [2], priority=[100.0])
        with Reader([address, doomed.address], buffer="any", batch_size=100) as reader:
            assert has_plain_weights(reader, np.array([1.0, 9, 100]))
            doomed.kill()
            until(lambda: 2 not in reader.sample().data["n"], "batches without the dead shard")
            assert has_plain_weights(reader, np.array([1.0, 9]))
