import contextlib
import signal

import numpy as np
import pytest
import reverb
import tensorflow as tf
import tree
from hypothesis import given, settings
from hypothesis import strategies as st

from sluice import BlockObserver, ReplayServer, SequenceStream
from tests.support import processes, steps

READ_ONCE = {"replay": {"sequence_length": 6, "block_length": 5, "read_once": True}}


@pytest.fixture(scope="module")
def shared_server():
    with ReplayServer(READ_ONCE) as server:
        yield server


@pytest.fixture
def server(shared_server):
    reverb.Client(shared_server.address).reset("training_table")
    return shared_server


def has_real_transition(window):
    """The last step of a longer window only supplies the next observation."""
    starts = window[:-1] or window
    return not all(call.is_boundary() for call in starts)


def stacked_columns(window):
    leaves_by_step = [tree.flatten(call) for call in window]
    return [np.stack(column) for column in zip(*leaves_by_step, strict=True)]


@settings(max_examples=60)
@given(
    length=st.integers(1, 6),
    stride=st.integers(1, 7),
    interval=st.sampled_from([1, 3, 16, 1_000_000]),
    lengths=st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=5), min_size=1, max_size=3),
    flushes=st.sets(st.integers(0, 20), max_size=3),
)
def test_stream_gives_back_every_window_of_what_was_written_exactly_once(
    server, length, stride, interval, lengths, flushes
):
    streams = [steps.episodes(each, 1000 * env) for env, each in enumerate(lengths)]
    calls = steps.batched(*streams)
    with BlockObserver(server, flush_interval=interval) as observer:
        for number, call in enumerate(calls):
            observer(call)
            if number in flushes:
                observer.flush()

    windows = [
        stream[start : start + length]
        for stream in streams
        for start in range(0, len(calls) - length + 1, stride)
    ]
    useful = [window for window in windows if has_real_transition(window)]
    expected = [steps.comparable(stacked_columns(window)) for window in useful]
    options = {"sequence_length": length, "stride_length": stride, "batch_size": 1}
    with SequenceStream(server, **options) as stream:
        batches = stream.as_dataset(until_empty=True).as_numpy_iterator()
        read = [steps.comparable([column[0] for column in tree.flatten(b)]) for b in batches]
    assert sorted(read) == sorted(expected)


def test_after_flush_every_step_can_be_sampled(server):
    with BlockObserver(server) as observer:
        for number, call in enumerate(steps.episodes([20])[:8]):
            observer(call)
            observer.flush()
            assert steps.all_windows(server) == [(number - 1, number)][:number]


def test_steps_can_be_sampled_although_the_script_never_flushes(server):
    client = reverb.Client(server.address)
    with BlockObserver(server, flush_interval=1_000_000) as observer:
        for call in steps.episodes([2]):
            observer(call)
        processes.until(lambda: client.server_info(10)["training_table"].current_size, "a block")


@pytest.mark.parametrize("interval", [1, 50, 1_000_000])
def test_no_interval_warns(server, capfd, interval):
    steps.write(server, steps.episodes([999]), flush_interval=interval)
    assert len(steps.all_windows(server)) == 999
    assert "pending items" not in capfd.readouterr().err


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_reward_that_is_not_finite_is_named_and_left_out_and_no_window_spans_it(server, bad):
    calls = steps.episodes([6])
    calls[3] = calls[3].replace(reward=np.float32(bad))
    with pytest.raises(ValueError, match=r"reward is not finite at step 3 .* environment 0 of wri"):
        steps.write(server, calls)
    assert steps.all_windows(server) == [(0, 1), (1, 2), (4, 5), (5, 6)]


def test_rows_that_differ_from_the_servers_are_refused_by_field(server):
    steps.write(server, steps.episodes([1]))
    other = [call.replace(action=np.zeros(3, np.float32)) for call in steps.episodes([1])]
    with pytest.raises(ValueError, match=r"action is float32 of shape \(3,\) here, but .*\(2,\)"):
        steps.write(server, other)


def test_a_call_too_large_for_a_message_is_refused_at_once(server):
    call = steps.episodes([1])[0].replace(observation=np.zeros(300 << 20, np.uint8))
    with pytest.raises(ValueError, match=r"at most \d+ bytes"):
        steps.write(server, [call])


def test_a_closed_port_ends_in_a_timeout_with_the_address(port):
    with pytest.raises(TimeoutError, match=f"127.0.0.1:{port}"):
        steps.write(f"127.0.0.1:{port}", steps.episodes([1]), timeout_seconds=0.5)


def test_data_spec_restores_named_tuples_and_empty_parts(server):
    calls = steps.episodes([3])
    spec = tree.map_structure(lambda a: tf.TensorSpec(a.shape, a.dtype), calls[0])
    with SequenceStream(server, sequence_length=2, batch_size=3, data_spec=spec) as stream:
        dataset = stream.as_dataset()
        steps.write(server, calls)
        tree.assert_same_structure(next(iter(dataset)), calls[0])


def test_nothing_is_lost_or_doubled_when_the_server_is_killed_twice(tmp_path, run_dir, port):
    config = processes.config_flag(tmp_path, {"replay": {"block_length": 16}})
    flags = (config, f"--port={port}", f"--run_dir={run_dir}")
    address = f"127.0.0.1:{port}"
    calls = steps.episodes([900])
    with contextlib.ExitStack() as stack, BlockObserver(address, flush_interval=50) as observer:
        for part, is_killed in [(calls[:300], True), (calls[300:600], True), (calls[600:], False)]:
            server = stack.enter_context(processes.role("replay_server", *flags))
            for call in part:
                observer(call)
            observer.flush()
            if is_killed:
                server.popen.send_signal(signal.SIGKILL)
                server.wait()
        observer.close()
        status = processes.report("status", f"--server_address={address}")
        assert status["tables"]["training_table"]["steps"] == status["durable_steps"] == 900
        assert steps.sampled_windows(address) == [(n, n + 1) for n in range(900)]
