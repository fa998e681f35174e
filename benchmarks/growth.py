"""Measures speed and memory with a full table of 10 million steps, beside one of 100,000."""

import collections
import contextlib
import math
import time

import psutil
import tree

from sluice import BlockObserver, SequenceStream

from . import harness, workload
from .results import Results
from .tables import Column, Comparison, Table
from .timing import sequences_per_second

_SMALL_STEPS = 100_000
_LARGE_STEPS = 10_000_000
_STEPS_PER_ROUND = _LARGE_STEPS // 5
_ENVS = 16
_BATCH_SIZE = 256


def compare(rounds: int, seconds: float) -> Results:
    """The rates of writing and of sampling. With them comes the large server's memory."""
    rates = collections.defaultdict(list)
    resident_mb = []
    with contextlib.ExitStack() as stack:
        servers = {}
        for size in (_SMALL_STEPS, _LARGE_STEPS):
            config = {"replay": {"capacity_steps": size, "sequence_length": 2}}
            servers[size] = stack.enter_context(harness.server(config))
            _write_rate(servers[size].address, size)
        for _ in range(rounds):
            for size, server in servers.items():
                rates["Writing", size].append(_write_rate(server.address, _STEPS_PER_ROUND))
                rates["Sampling", size].append(_sample_rate(server.address, seconds))
            resident_mb.append(psutil.Process(servers[_LARGE_STEPS].pid).memory_info().rss / 1e6)
    comparisons = [
        Comparison(
            work=f"{verb} with {_LARGE_STEPS:,} steps stored, steps/s",
            peer=f"Sluice with {_SMALL_STEPS:,}",
            ours=rates[verb, _LARGE_STEPS],
            theirs=rates[verb, _SMALL_STEPS],
        )
        for verb in ("Writing", "Sampling")
    ]
    return Results(comparisons, [_memory_table(resident_mb)])


def _write_rate(address: str, steps: int) -> float:
    """Writes at least that many steps. Returns the steps a second, until all can be sampled."""
    calls = workload.episode(_ENVS, policy_info=False)
    episodes = math.ceil(steps / (_ENVS * len(calls)))
    with BlockObserver(address) as observer:
        began = time.perf_counter()
        for call in calls * episodes:
            observer(call)
        observer.flush()
        return episodes * len(calls) * _ENVS / (time.perf_counter() - began)


def _sample_rate(address: str, seconds: float) -> float:
    with SequenceStream(address, sequence_length=2, batch_size=_BATCH_SIZE) as stream:
        return sequences_per_second(stream.as_numpy(), _BATCH_SIZE, seconds)


def _memory_table(resident_mb: list[float]) -> Table:
    """Sets the large server's memory after each round against the bytes of its steps."""
    step = workload.episode(policy_info=False)[0]
    payload_mb = _LARGE_STEPS * sum(array.nbytes for array in tree.flatten(step)) / 1e6
    columns = [
        Column("payload, MB", axis="MB"),
        Column("the whole server, MB", axis="MB"),
        Column("ratio", digits=2),
    ]
    row = [[payload_mb], resident_mb, [resident / payload_mb for resident in resident_mb]]
    return Table("steps", columns, {f"{_LARGE_STEPS:,}": row})
