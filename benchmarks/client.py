"""Times the client's `Writer` and `Reader`, beside `BlockObserver` and `as_numpy`."""

import collections
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sluice import BlockObserver, SequenceStream
from sluice_client import Reader, Writer

from . import harness, workload
from .tables import Comparison
from .timing import sequences_per_second

_STORED_STEPS = 100_000
_BATCH_SIZE = 256
_ROW_FLOATS = 25  # 100 bytes.
_ROWS_PER_EXTEND = 10_000
_GOAL_ROWS_PER_SECOND = 1_000_000


def compare(rounds: int, seconds: float) -> list[Comparison]:
    """The rates of writing and sampling the same steps by either interface, and of `extend`."""
    return [
        _compare_adding(None, rounds, seconds),
        _compare_adding(16, rounds, seconds),
        _compare_sampling(rounds, seconds),
        _measure_extending(rounds, seconds),
    ]


def _compare_adding(envs: int | None, rounds: int, seconds: float) -> Comparison:
    steps = workload.episode(envs)
    rates = collections.defaultdict(list)
    config = {"replay": {"capacity_steps": _STORED_STEPS}}
    with harness.server(config) as rows, harness.server(config) as trajectories:
        for _ in range(rounds):
            with Writer(rows.address, envs=envs) as writer:
                rates["add"].append(_calls_per_second(writer.add, writer.flush, steps, seconds))
            with BlockObserver(trajectories.address) as observer:
                rates["observer"].append(
                    _calls_per_second(observer, observer.flush, steps, seconds)
                )
    source = "one environment" if envs is None else f"{envs} environments"
    return Comparison(
        work=f"Writing from {source} with `Writer.add`, calls/s",
        peer="`BlockObserver`",
        ours=rates["add"],
        theirs=rates["observer"],
        goal=1,
    )


def _compare_sampling(rounds: int, seconds: float) -> Comparison:
    steps = workload.episode(policy_info=False)
    rates = collections.defaultdict(list)
    with harness.server({}) as rows, harness.server({}) as trajectories:
        with Writer(rows.address) as writer, BlockObserver(trajectories.address) as observer:
            for step in steps * (_STORED_STEPS // len(steps)):
                writer.add(step, last=step is steps[-1])
                observer(step)
        options: dict[str, Any] = {"sequence_length": 2, "batch_size": _BATCH_SIZE}
        with (
            Reader(rows.address, **options) as reader,
            SequenceStream(trajectories.address, **options) as stream,
        ):
            for _ in range(rounds):
                rates["reader"].append(sequences_per_second(reader, _BATCH_SIZE, seconds))
                rates["stream"].append(
                    sequences_per_second(stream.as_numpy(), _BATCH_SIZE, seconds)
                )
    return Comparison(
        work="Sampling batches of 256 with `Reader`, transitions/s",
        peer="`as_numpy`",
        ours=rates["reader"],
        theirs=rates["stream"],
        goal=1,
    )


def _measure_extending(rounds: int, seconds: float) -> Comparison:
    """Each round's clock stops when its rows can be sampled, on a server that journals them."""
    shape = (_ROWS_PER_EXTEND, _ROW_FLOATS)
    parts = [{"observation": np.random.default_rng(0).standard_normal(shape, np.float32)}] * 10
    with (
        tempfile.TemporaryDirectory() as run_dir,
        harness.server({}, Path(run_dir)) as server,
        Writer(server.address) as writer,
    ):
        rates = [
            _ROWS_PER_EXTEND * _calls_per_second(writer.extend, writer.flush, parts, seconds)
            for _ in range(rounds)
        ]
    return Comparison(
        work="Writing rows of 100 bytes with `Writer.extend`, rows/s",
        peer="a fixed rate",
        ours=rates,
        theirs=[_GOAL_ROWS_PER_SECOND] * rounds,
        goal=1,
    )


def _calls_per_second(
    write: Callable[[Any], None], flush: Callable[[], None], inputs: Sequence[Any], seconds: float
) -> float:
    """Writes the inputs over and over. The clock stops when all of them can be sampled."""
    write(inputs[0])  # The first call connects.
    flush()
    calls = 0
    began = time.perf_counter()
    while time.perf_counter() - began < seconds:
        for given in inputs:
            write(given)
        calls += len(inputs)
    flush()
    return calls / (time.perf_counter() - began)
