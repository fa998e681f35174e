import concurrent.futures
import contextlib
import json
import random
import signal
import sys

import numpy as np
import pytest
import reverb
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from tf_agents.drivers.py_driver import PyDriver
from tf_agents.environments import batched_py_environment, test_envs
from tf_agents.policies.random_py_policy import RandomPyPolicy
from tf_agents.replay_buffers import reverb_utils
from tf_agents.train.actor import Actor

from sluice import FlushingObserver, SluiceError
from tests.support import processes, steps


def queue(name):
    fifo = reverb.selectors.Fifo
    return reverb.Table(name, fifo(), fifo(), 10**6, reverb.rate_limiters.MinSize(1), 1)


@pytest.fixture(scope="module")
def stock_server():
    from replay_server.backend import listener

    tables = [queue(name) for name in ("stock", "ours", "second")]
    server = reverb.Server([*tables, reverb.Table.queue("room_for_one", max_size=1)])
    listener.restrict(server.port, loopback_only=True)
    yield server
    server.stop()


@pytest.fixture
def client(stock_server):
    client = stock_server.localhost_client()
    for table in ("stock", "ours", "second"):
        client.reset(table)
    return client


def items(client, table):
    return steps.take_items(client.server_address, table)


def size(client, table):
    return client.server_info(10)[table].current_size


@settings(max_examples=150)
@given(
    length=st.integers(1, 8),
    stride=st.integers(1, 10),
    padding=st.sampled_from([(False, False), (True, False), (True, True)]),
    cut=st.booleans(),
    interval=st.sampled_from([1, 2, 5, 16, 1_000_000]),
    lengths=st.lists(st.lists(st.integers(1, 20), min_size=1, max_size=4), min_size=1, max_size=3),
    unfinished=st.integers(0, 3),
    is_batched=st.booleans(),
)
def test_writes_the_items_of_the_stock_observer(
    client, length, stride, padding, cut, interval, lengths, unfinished, is_batched
):
    streams = [steps.episodes(each, 1000 * env) for env, each in enumerate(lengths)]
    calls = max(min(map(len, streams)) - unfinished, 1)
    streams = [stream[:calls] for stream in (streams if is_batched else streams[:1])]
    arguments = (length, stride, 1, *padding)
    stock = (
        reverb_utils.ReverbAddTrajectoryObserver
        if cut
        else reverb_utils.ReverbTrajectorySequenceObserver
    )
    ours = FlushingObserver(
        client, ["ours", "second"], *arguments, flush_interval=interval, cut_at_episode_end=cut
    )
    runs = [(stock(client, "stock", *arguments), stream) for stream in streams]
    for observer, stream in [*runs, (ours, steps.batched(*streams) if is_batched else streams[0])]:
        for call in stream:
            observer(call)
        observer.reset(write_cached_steps=padding[0])
        observer.close()

    expected = items(client, "stock")
    written = items(client, "ours")
    assert items(client, "second") == written
    if is_batched:  # The stock observers wrote one environment after another.
        assert sorted(written) == sorted(expected)
    else:
        assert written == expected


def test_reset_does_not_write_the_last_window_twice_as_the_stock_observer_does(client):
    stock = reverb_utils.ReverbAddTrajectoryObserver(client, "stock", 3)
    for observer in (stock, FlushingObserver(client, "ours", 3)):
        for call in steps.episodes([9])[:4]:
            observer(call)
        observer.reset()
        observer.close()
    first, second, again = items(client, "stock")
    assert again == second
    assert items(client, "ours") == [first, second]


def test_reset_refuses_to_drop_steps_that_it_was_asked_to_write(client):
    with FlushingObserver(client, "ours", 3) as observer:
        observer(steps.episodes([9])[0])
        with pytest.raises(ValueError, match="pad_end_of_episodes"):
            observer.reset()


def test_text_tensors_and_python_numbers_are_written_as_the_stock_observer_writes_them(client):
    stock = reverb_utils.ReverbAddTrajectoryObserver(client, "stock", 2)
    for observer in (stock, FlushingObserver(client, "ours", 2)):
        for n, call in enumerate(steps.episodes([3])):
            text = np.array(b"x" * (n + 1), dtype=object)
            observer(call.replace(observation=(text, n, n / 3, True), action=tf.constant([n])))
        observer.close()
    expected = items(client, "stock")
    assert len(expected) == 3 and items(client, "ours") == expected


def test_steps_are_copied_so_an_environment_may_reuse_its_buffer(client):
    buffer = np.zeros(1, np.int32)
    with FlushingObserver(client, "ours", 3) as observer:
        for call in steps.episodes([2]):
            buffer += 1
            observer(call.replace(observation=buffer))
    assert items(client, "ours")[0][1][2] == [[1], [2], [3]]


@pytest.mark.parametrize("interval", [1, 7, 49, 50, 1000, 1_000_000])
def test_no_interval_warns_or_leaves_fifty_items_pending(client, capfd, interval):
    with FlushingObserver(client, ["ours", "second"], 100, flush_interval=interval) as observer:
        for count, call in enumerate(steps.episodes([400]), 1):
            observer(call)
            pending = 2 * (max(count - 99, 0) - size(client, "ours"))
            assert pending < min(50, 2 * interval)
    assert size(client, "second") == 302
    assert "pending items" not in capfd.readouterr().err


def test_the_stock_observer_does_warn_on_that_workload(client, capfd):
    observer = reverb_utils.ReverbAddTrajectoryObserver(client, ["stock", "second"], 100)
    for call in steps.episodes([2000]):
        observer(call)
    observer.close()
    assert "pending items" in capfd.readouterr().err


def test_items_arrive_although_the_script_never_flushes(client):
    with FlushingObserver(client, "ours", 2, flush_interval=1000) as observer:
        for call in steps.episodes([9])[:3]:
            observer(call)
        processes.until(lambda: size(client, "ours") == 2, "the idle flush")


def test_items_arrive_although_the_script_exits_without_closing(client):
    script = (
        "import sluice, numpy\n"
        f"o = sluice.FlushingObserver({client.server_address!r}, 'ours', 2, "
        "cut_at_episode_end=False)\n"
        "for n in range(5): o(numpy.float32(n))"
    )
    with processes.Process(sys.executable, "-c", script) as process:
        assert process.succeeds().output == ""
    assert size(client, "ours") == 4


@pytest.mark.parametrize("envs", [None, 3])
@pytest.mark.parametrize("under_actor", [False, True])
def test_works_under_actor_and_py_driver(client, envs, under_actor):
    members = [test_envs.CountingEnv(steps_per_episode=4) for _ in range(envs or 1)]
    env = batched_py_environment.BatchedPyEnvironment(members, False) if envs else members[0]
    policy = RandomPyPolicy(env.time_step_spec(), env.action_spec())
    with FlushingObserver(client, "ours", 3) as observer:
        if under_actor:
            Actor(env, policy, 0, episodes_per_run=2 * len(members), observers=[observer]).run()
        else:
            PyDriver(env, policy, [observer], max_episodes=2 * len(members)).run(env.reset())
    observed = sorted(item[1][2] for item in items(client, "ours"))
    windows = [[base + n, base + n + 1, base + n + 2] for base in (0, 10) for n in range(3)]
    assert observed == sorted(windows * len(members))


def test_writers_that_seed_python_alike_do_not_overwrite_each_other(client):
    for _ in range(2):
        random.seed(0)
        with FlushingObserver(client, "ours", 2) as observer:
            for call in steps.episodes([3]):
                observer(call)
    assert size(client, "ours") == 6


def take_numbers(client, table, count):
    """Blocks until a table of single numbers has given that many."""
    samples = client.sample(table, count, emit_timesteps=False)
    return [sample.data[0].item() for sample in samples]


@pytest.mark.parametrize("interval", [1, 7])
def test_threads_that_share_an_observer_write_each_step_once_and_in_order(client, interval):
    def write(numbers):
        for number in numbers:
            observer(np.int64(number))

    shares = [range(first, first + 100) for first in (0, 100, 200, 300)]
    options = {"flush_interval": interval, "cut_at_episode_end": False}
    with (
        FlushingObserver(client, "ours", 2, **options) as observer,
        concurrent.futures.ThreadPoolExecutor(len(shares)) as pool,
    ):
        list(pool.map(write, shares))

    windows = [item[0][2] for item in items(client, "ours")]
    written = [windows[0][0], *[second for _, second in windows]]
    assert [first for first, _ in windows] == written[:-1]
    for share in shares:
        assert [number for number in written if number in share] == list(share)


def test_a_flush_that_waits_for_the_server_does_not_lock_other_threads_out(client):
    with (
        concurrent.futures.ThreadPoolExecutor(2) as pool,
        FlushingObserver(client, "room_for_one", 1, cut_at_episode_end=False) as observer,
    ):
        observer(np.int64(1))
        observer(np.int64(2))
        flush = pool.submit(observer.flush)
        processes.until(lambda: size(client, "room_for_one"), "the first item")
        try:
            pool.submit(observer, np.int64(3)).result(timeout=30)
            assert not flush.done()
        finally:
            numbers = take_numbers(client, "room_for_one", 3)
        flush.result()
    assert numbers == [1, 2, 3]


def test_no_flush_returns_early_because_another_thread_took_its_items(client):
    options = {"cut_at_episode_end": False, "timeout_seconds": 30}
    with (
        concurrent.futures.ThreadPoolExecutor(3) as pool,
        FlushingObserver(client, "room_for_one", 1, **options) as observer,
    ):
        for number in (1, 2):
            observer(np.int64(number))
        pool.submit(observer.flush)
        processes.until(lambda: size(client, "room_for_one"), "the first item")
        observer(np.int64(3))
        # Both wait for the first flush, and then only one of them can take the third item.
        flushes = [pool.submit(observer.flush) for _ in range(2)]
        concurrent.futures.wait(flushes, timeout=0.1)
        numbers = take_numbers(client, "room_for_one", 1)
        finished_while_the_table_is_full, _ = concurrent.futures.wait(flushes, timeout=0.3)
        numbers += take_numbers(client, "room_for_one", 2)
    assert not finished_while_the_table_is_full
    assert numbers == [1, 2, 3]


def test_the_items_of_a_flush_that_timed_out_arrive_once_and_before_later_ones(client):
    options = {"cut_at_episode_end": False, "timeout_seconds": 0.3}
    observer = FlushingObserver(client, "room_for_one", 1, **options)
    for number in (1, 2):
        observer(np.int64(number))
    with pytest.raises(TimeoutError, match="rate limiter"):
        observer.flush()
    observer(np.int64(3))
    with pytest.raises(TimeoutError, match="rate limiter"):
        observer.flush()
    assert take_numbers(client, "room_for_one", 3) == [1, 2, 3]
    with contextlib.suppress(TimeoutError):  # A busy machine may be slow to confirm the last item.
        observer.close()
    assert size(client, "room_for_one") == 0


def test_closed_observer_refuses_steps_until_it_is_opened(client):
    observer = FlushingObserver(client, "ours", 1)
    observer.close()
    with pytest.raises(ValueError, match="closed"):
        observer(steps.episodes([1])[0])
    observer.open()
    observer(steps.episodes([1])[0])
    observer.close()
    assert size(client, "ours") == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"flush_interval": 0}, "flush_interval"),
        ({"flush_interval": 2.5}, "flush_interval"),
        ({"stride_length": -1}, "stride_length"),
        ({"priority": -1}, "priority"),
        ({"priority": float("nan")}, "priority"),
        ({"tile_end_of_episodes": True}, "pad_end_of_episodes"),
    ],
)
def test_bad_arguments_are_refused_by_name(client, change, message):
    with pytest.raises(ValueError, match=message):
        FlushingObserver(client, "ours", 2, **change)


def test_a_changed_shape_names_the_field_and_loses_no_other_step(client):
    calls = steps.episodes([2])
    with FlushingObserver(client, "ours", 3) as observer:
        observer(calls[0])
        with pytest.raises(ValueError, match=r"action has shape \(3,\), .* had \(2,\)"):
            observer(calls[1].replace(action=np.zeros(3, np.float32)))
        observer(calls[1])
        observer(calls[2])
    assert size(client, "ours") == 1


def test_a_missing_table_is_named(client):
    observer = FlushingObserver(client, "trainnig", 1)
    observer(steps.episodes([1])[0])
    with pytest.raises(SluiceError, match="trainnig"):
        observer.close()


def test_a_closed_port_ends_in_a_timeout_with_the_address(port):
    observer = FlushingObserver(f"127.0.0.1:{port}", "ours", 1, timeout_seconds=0.5)
    observer(steps.episodes([1])[0])
    with pytest.raises(TimeoutError, match=f"127.0.0.1:{port}"):
        observer.close()


def test_windows_span_a_restart_of_the_server(tmp_path, port):
    (tmp_path / "c.yaml").write_text(
        json.dumps({"replay": {"tables": {"t": {"max_size": 99, "max_times_sampled": 1}}}})
    )
    flags = f"--config={tmp_path / 'c.yaml'}", f"--port={port}"
    calls = steps.episodes([9])
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(processes.role("replay_server", *flags))
        first.says("Serving")
        observer = FlushingObserver(f"127.0.0.1:{port}", "t", 4, flush_interval=1)
        for call in calls[:5]:
            observer(call)
        first.popen.send_signal(signal.SIGKILL)
        first.wait()
        stack.enter_context(processes.role("replay_server", *flags))
        observer(calls[5])
        observer.close()
        assert [item[1][2] for item in steps.take_items(f"127.0.0.1:{port}", "t")] == [[2, 3, 4, 5]]
