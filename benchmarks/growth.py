"""A full table of 10 million steps beside one of 100,000: the cost of a step, and the memory."""

import collections
import contextlib
import time

import psutil
import tree

from sluice import BlockObserver, SequenceStream

from . import harness, reading, workload

_SMALL, _LARGE = 100_000, 10_000_000
_ENVS, _BATCH_SIZE = 16, 256


def write(address: str, steps: int) -> float:
    """Steps a second, until all can be sampled."""
    calls = workload.episode(_ENVS, policy_info=False)
    episodes = -(-steps // (_ENVS * len(calls)))
    with BlockObserver(address) as observer:
        began = time.perf_counter()
        for call in calls * episodes:
            observer(call)
        observer.flush()
        return episodes * len(calls) * _ENVS / (time.perf_counter() - began)


def sample(address: str, seconds: float) -> float:
    with SequenceStream(address, sequence_length=2, batch_size=_BATCH_SIZE) as stream:
        return reading.read(stream.as_numpy(), _BATCH_SIZE, seconds)


def compare(rounds: int, seconds: float) -> list[harness.Comparison]:
    """Also prints the large server's memory, over rounds that each replace a fifth of its steps."""
    rates, resident = collections.defaultdict(list), []
    with contextlib.ExitStack() as stack:
        servers = {}
        for size in (_SMALL, _LARGE):
            config = {"replay": {"capacity_steps": size, "sequence_length": 2}}
            servers[size] = stack.enter_context(harness.server(config))
            write(servers[size][0], size)
        for _ in range(rounds):
            for size, (address, _) in servers.items():
                rates["Writing", size].append(write(address, _LARGE // 5))
                rates["Sampling", size].append(sample(address, seconds))
            resident.append(psutil.Process(servers[_LARGE][1]).memory_info().rss / 1e6)
    step = workload.episode(policy_info=False)[0]
    payload = _LARGE * sum(array.nbytes for array in tree.flatten(step)) / 1e6
    ratio = harness.spread([size / payload for size in resident], 2)
    harness.print_table(
        ("steps", "payload, MB", "the whole server, MB", "ratio", "goal"),
        [(f"{_LARGE:,}", f"{payload:,.0f}", harness.spread(resident), ratio, "at most 1.3")],
    )
    return [
        harness.Comparison(
            f"{verb} with {_LARGE:,} steps stored, steps/s", f"Sluice with {_SMALL:,}",
            rates[verb, _LARGE], rates[verb, _SMALL], round(1 / 1.2, 2),
        )
        for verb in ("Writing", "Sampling")
    ]  # fmt: skip
