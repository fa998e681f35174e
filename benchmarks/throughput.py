"""Writing and reading, beside TF-Agents' classes: `python -m benchmarks.throughput`."""

import collections
import functools
import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import matplotlib.pyplot as plt
import reverb
import tensorflow as tf
from absl import app, flags
from tf_agents.replay_buffers.reverb_replay_buffer import ReverbReplayBuffer
from tf_agents.replay_buffers.reverb_utils import ReverbAddTrajectoryObserver

from sluice import BlockObserver, FlushingObserver, SequenceStream

from . import harness, workload
from .workload import EPISODE_CALLS, SEQUENCE_LENGTH, TABLES

_ROUNDS = flags.DEFINE_integer("rounds", 5, "How often each case is measured.")
_SECONDS = flags.DEFINE_float("seconds", 1.0, "The least time for each measurement.")
_PLOT = flags.DEFINE_string("plot", None, "Where to save the plot of throughput.")

_STOCK, _FLUSHING = "TF-Agents' observer", "FlushingObserver"
_BLOCK, _BLOCK_16 = "BlockObserver", "BlockObserver, 16 environments"
_WRITERS = (_STOCK, _FLUSHING, _BLOCK, _BLOCK_16)
_INTERVALS = (1, 4, 24, 100, 1000)


def write(name: str, interval: int, items: str, blocks: str) -> float:
    """Steps a second, from the first call until every step can be sampled from both tables."""
    envs = 16 if name == _BLOCK_16 else None
    client = reverb.Client(items if name in (_STOCK, _FLUSHING) else blocks)
    observer: Any
    if name == _STOCK:
        observer = ReverbAddTrajectoryObserver(client, TABLES, SEQUENCE_LENGTH)
    elif name == _FLUSHING:
        observer = FlushingObserver(client, TABLES, SEQUENCE_LENGTH, flush_interval=interval)
    else:
        observer = BlockObserver(client, flush_interval=interval)
    steps, episodes, began = _episode(envs), 0, time.perf_counter()
    while time.perf_counter() - began < _SECONDS.value:
        for call, step in enumerate(steps, 1):
            observer(step)
            if name == _STOCK and call % interval == 0:
                observer.flush()
        episodes += 1
    observer.flush()
    seconds = time.perf_counter() - began
    if name in (_STOCK, _FLUSHING):
        expected = episodes * (EPISODE_CALLS - SEQUENCE_LENGTH + 1)
    else:
        expected = (envs or 1) * -(-episodes * EPISODE_CALLS // (4 * SEQUENCE_LENGTH))
    for table in TABLES:
        if (size := client.server_info()[table].current_size) != expected:
            raise AssertionError(f"{name} left {size} items in {table}, not {expected}.")
        client.reset(table)
    observer.close()
    return episodes * EPISODE_CALLS * (envs or 1) / seconds


_episode = functools.cache(workload.episode)


def read(dataset: tf.data.Dataset, batch_size: int) -> float:
    """Sequences a second, once what was prefetched during the start has been used up."""
    batches = iter(dataset)
    next(batches)
    for _ in range(2):
        count, began = 0, time.perf_counter()
        while (seconds := time.perf_counter() - began) < _SECONDS.value:
            next(batches)
            count += batch_size
    return count / seconds


def compare_writing() -> None:
    rates, warnings = collections.defaultdict(list), collections.Counter[tuple[str, int]]()
    with (
        harness.server(workload.item_config(1_000_000)) as (items, _),
        harness.server(workload.block_config(10_000_000)) as (blocks, _),
    ):
        for _ in range(_ROUNDS.value):
            for case in itertools.product(_WRITERS, _INTERVALS):
                with workload.counting_warnings() as found:
                    rates[case].append(write(*case, items, blocks))
                warnings[case] += found.count
    harness.print_table(
        ("writer", "flush interval", "steps/s", "times the first row", "warnings"),
        [
            (*case, harness.spread(rate), harness.spread(harness.ratios(rate, rates[_STOCK, 1]), 1),
             warnings[case])
            for case, rate in rates.items()
        ],
    )  # fmt: skip
    if _PLOT.value:
        plot(rates, _PLOT.value)


def compare_reading(length: int, batch_size: int, episodes: int) -> list[list[str]]:
    steps = _episode(None)
    spec = tf.nest.map_structure(lambda a: tf.TensorSpec(a.shape, a.dtype), steps[0])
    with (
        harness.server({"replay": {"tables": {"items": {"max_size": 10**6}}}}) as (items, _),
        harness.server({"replay": {"sequence_length": length}}) as (blocks, _),
    ):
        with FlushingObserver(items, "items", length) as a, BlockObserver(blocks) as b:
            for step in steps * episodes:
                a(step)
                b(step)
        buffer = ReverbReplayBuffer(spec, "items", length, server_address=items)
        stream = SequenceStream(blocks, sequence_length=length, batch_size=batch_size)
        stock = functools.partial(buffer.as_dataset, batch_size, length)
        readers: dict[str, Callable[[], tf.data.Dataset]] = {
            "ReverbReplayBuffer": lambda: stock().prefetch(2),
            "ReverbReplayBuffer, 2 parallel calls": lambda: stock(2).prefetch(2),
            "SequenceStream": stream.as_dataset,
        }
        rates = collections.defaultdict(list)
        for _ in range(_ROUNDS.value):
            for name, make in readers.items():
                rates[name].append(read(make(), batch_size))
        stream.close()
    best = max((rates[name] for name in rates if name != "SequenceStream"), key=statistics.median)
    work = f"{batch_size} sequences of {length}"
    return [
        [name, work, harness.spread(rate), harness.spread(harness.ratios(rate, best), 1)]
        for name, rate in rates.items()
    ]


def plot(rates: dict[tuple[str, int], list[float]], path: str) -> None:
    figure, axes = plt.subplots(figsize=(7, 4.5), layout="constrained")
    for name in reversed(_WRITERS):
        series = [rates[name, interval] for interval in _INTERVALS]
        axes.plot(_INTERVALS, list(map(statistics.median, series)), marker="o", label=name)
        axes.fill_between(_INTERVALS, list(map(min, series)), list(map(max, series)), alpha=0.2)
    axes.set(xscale="log", yscale="log", xlabel="flush interval (calls)", ylabel="steps/s")
    axes.set_title("Writing sequences of 100 at stride 1 to two tables")
    axes.set_xticks(_INTERVALS, list(map(str, _INTERVALS)))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=110)


def main(_: list[str]) -> None:
    compare_writing()
    rows = compare_reading(2, 256, episodes=100) + compare_reading(SEQUENCE_LENGTH, 128, 50)
    harness.print_table(("reader", "batch", "sequences/s", "times the faster stock row"), rows)


if __name__ == "__main__":
    app.run(main)
