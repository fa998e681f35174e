"""`SequenceStream` on a live server: what it samples, and what it reads exactly once."""

import collections
import concurrent.futures
import signal
import time

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents.trajectories import Trajectory

from sluice import ReplayServer, SequenceStream, SluiceError
from sluice.streams.ungrouping import ungrouped
from sluice_client import Buffer
from sluice_core.tf_data import from_batches
from tests.support import steps


@pytest.fixture(scope="module")
def server():
    """Full blocks of a long stream, and the short blocks of many short ones."""
    with ReplayServer({"replay": {"block_length": 16, "sequence_length": 4}}) as server:
        steps.write(server, steps.episodes([3] * 400))
        short_streams = [steps.episodes([2], 10_000 * env) for env in range(1, 51)]
        steps.write(server, steps.batched(*short_streams))
        yield server


@pytest.fixture
def read_once():
    with ReplayServer({"replay": {"block_length": 16, "read_once": True}}) as server:
        steps.write(server, steps.episodes([1000]))
        yield server


def test_windows_are_equally_likely_in_long_and_short_blocks(server):
    with SequenceStream(server, sequence_length=2, batch_size=2600) as stream:
        drawn = [first for first, _ in steps.numbers(stream.as_dataset().take(100))]
    counts = collections.Counter(drawn)
    assert len(counts) == 1300
    # Windows of one block are drawn together, so one window stands for each block.
    of_long_blocks = range(0, 1600, 16)
    of_short_blocks = range(10_000, 500_001, 10_000)
    observed = np.array([counts[first] for first in (*of_long_blocks, *of_short_blocks)])
    statistic = ((observed - observed.mean()) ** 2 / observed.mean()).sum()
    assert tfp.distributions.Chi2(np.float64(len(observed) - 1)).cdf(statistic) < 1 - 1e-6
    assert np.mean(np.array(drawn) >= 10_000) == pytest.approx(100 / 1300, rel=0.15)


def test_a_loop_over_a_dataset_that_has_paused_does_not_come_back_to_old_draws():
    with ReplayServer({}) as server, Buffer(server.address) as buffer:
        steps.write(server, steps.episodes([100]))
        with SequenceStream(server, sequence_length=2, batch_size=8) as stream:
            batches = iter(stream.as_dataset())
            next(batches)
            buffer.clear()
            steps.write(server, steps.episodes([100], first_number=1000))
            time.sleep(1)
            assert all(np.min(next(batches).observation["number"]) >= 1000 for _ in range(100))


def test_a_batch_is_not_a_handful_of_blocks(server):
    with SequenceStream(server, sequence_length=2, batch_size=64) as stream:
        for batch in stream.as_dataset().take(50):
            assert len({last // 16 for _, last in steps.numbers([batch])}) >= 30


def test_no_transition_goes_from_an_episodes_last_observation_to_the_next_ones_first(server):
    pairs = [pair for pair in steps.sampled_windows(server) if pair[0] < 10_000]
    assert {(a % 4, b % 4) for a, b in pairs} == {(0, 1), (1, 2), (2, 3)}


def test_every_step_of_episodes_shorter_than_the_sequence_can_be_trained_on():
    with ReplayServer({"replay": {"sequence_length": 10, "read_once": True}}) as server:
        steps.write(server, steps.episodes([3] * 10))
        trained = {number for window in steps.all_windows(server, 10) for number in window[:-1]}
    assert trained >= {number for number in range(40) if number % 4 != 3}


def test_batches_are_the_same_in_python_in_a_graph_and_on_a_device(server):
    with SequenceStream(server, sequence_length=4, batch_size=8) as stream:
        batches = iter(stream.as_dataset(device="/CPU:0"))
        for batch in (next(batches), tf.function(lambda it: next(it))(batches)):
            assert isinstance(batch, Trajectory)
            assert batch.observation["pixels"].shape == (8, 4, 2, 2)
            numbers = batch.observation["number"].numpy()
            assert (batch.policy_info["log_probability"].numpy() == -numbers).all()
            assert (batch.reward.numpy() == numbers / 2).all()


def test_a_read_once_table_read_with_prefetch_gives_every_window_exactly_once(read_once):
    with SequenceStream(read_once, sequence_length=2, batch_size=64) as stream:
        read = steps.numbers(stream.as_dataset(until_empty=True).prefetch(8))
    assert sorted(read) == [(n, n + 1) for n in range(1000)] != read


def test_dropped_iterators_and_timeouts_lose_nothing_from_a_read_once_table(read_once):
    with SequenceStream(read_once, sequence_length=2, batch_size=300, timeout_seconds=1) as stream:
        read = steps.numbers(next(iter(stream.as_dataset())) for _ in range(3))
        with pytest.raises(tf.errors.OpError, match="Gave up waiting for training_table"):
            next(iter(stream.as_dataset()))
        read += steps.numbers(stream.as_dataset(until_empty=True))
    assert sorted(read) == [(n, n + 1) for n in range(1000)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sequence_length": 5}, r"replay.sequence_length \(4\)"),
        ({"table": "normalization_table"}, "replay.feed_normalization_table"),
        ({"batch_size": 0}, "batch_size"),
        ({"data_spec": {"action": tf.TensorSpec((3,))}}, r"action with shape \(3,\), .* \(2,\)"),
    ],
)
def test_a_stream_that_cannot_work_is_refused(server, options, message):
    with pytest.raises(SluiceError, match=message):
        SequenceStream(server, **{"sequence_length": 2, "batch_size": 1, **options})


def test_a_closed_port_ends_in_a_timeout_with_the_address(port):
    with pytest.raises(TimeoutError, match=f"127.0.0.1:{port}"):
        SequenceStream(f"127.0.0.1:{port}", sequence_length=2, batch_size=1, timeout_seconds=0.5)


def test_two_readers_share_a_read_once_table_and_both_end(read_once):
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        shares = list(pool.map(steps.all_windows, [read_once] * 2))
    assert sorted(shares[0] + shares[1]) == [(n, n + 1) for n in range(1000)]


def test_batches_that_are_kept_do_not_change_when_more_blocks_are_fetched(server):
    with SequenceStream(server, sequence_length=2, batch_size=500) as stream:
        batches = stream.as_numpy()
        kept = next(batches)
        copies = {name: array.copy() for name, array in kept.items()}
        for _ in range(30):
            next(batches)
    np.testing.assert_equal(kept, copies)


def test_threads_that_share_an_iterator_each_get_batches_of_their_own(server):
    with (
        SequenceStream(server, sequence_length=2, batch_size=16) as stream,
        concurrent.futures.ThreadPoolExecutor(4) as threads,
    ):
        batches = iter(stream.as_dataset())
        taken = list(threads.map(lambda _: tuple(steps.numbers([next(batches)])), range(600)))
    assert len(set(taken)) == 600


def test_threads_that_share_an_iterator_lose_no_batch_of_a_group():
    unread = iter(np.arange(800).reshape(100, 8))  # Like a stream, it gives nothing twice.
    groups = from_batches(lambda: unread, tf.TensorSpec([8], tf.int64))
    batches = iter(ungrouped(groups, device=None))
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        taken = list(threads.map(lambda _: int(next(batches)), range(400)))
    taken += [int(batch) for batch in batches]
    assert sorted(taken) == list(range(800))


def test_threads_that_share_a_stream_opened_before_any_write_read_each_window_once():
    with (
        ReplayServer({"replay": {"block_length": 2, "read_once": True}}) as server,
        SequenceStream(server, sequence_length=2, batch_size=7) as stream,
        concurrent.futures.ThreadPoolExecutor(4) as threads,
    ):
        steps.write(server, steps.episodes([2000]))
        shares = threads.map(list, [stream.as_numpy(until_empty=True) for _ in range(4)])
        firsts = [batch["observation/number"][:, 0] for share in shares for batch in share]
    assert sorted(np.concatenate(firsts)) == list(range(2000))


def test_closing_a_stream_warns_once_of_sequences_that_were_taken_and_not_read(read_once, caplog):
    with SequenceStream(read_once, sequence_length=2, batch_size=300) as stream:
        next(stream.as_numpy())
    stream.close()
    assert caplog.text.count("700 sequences taken from training_table were never read") == 1


def test_large_frames_and_empty_fields_are_read_back_as_written():
    frames = np.random.default_rng(0).integers(0, 256, (9, 108, 144, 3), np.uint8)
    calls = [
        call._replace(observation={"frame": frame, "none": np.zeros(0, np.float32)})
        for call, frame in zip(steps.episodes([8]), frames, strict=True)
    ]
    with ReplayServer({"replay": {"capacity_steps": 100}}) as server:
        steps.write(server, calls)
        with SequenceStream(server, sequence_length=2, batch_size=20) as stream:
            batch = next(stream.as_numpy())
    assert batch["observation/none"].shape == (20, 2, 0)
    assert (batch["observation/frame"] == frames[(2 * batch["reward"]).astype(int)]).all()


def test_an_iterator_goes_on_after_ctrl_c_during_a_fetch(server, monkeypatch):
    with SequenceStream(server, sequence_length=2, batch_size=256) as stream:
        batches = iter(stream.as_dataset())
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(tf, "unstack", lambda _: signal.default_int_handler(signal.SIGINT, None))
            next(batches)
        assert next(batches).reward.shape == (256, 2)
