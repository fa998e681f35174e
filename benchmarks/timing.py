"""Times a call, or the reading of batches, by repeating it for a given number of seconds.

It needs only the standard library, so that the peers' environment can import it.
"""

import functools
import sys
import time
from collections.abc import Callable, Iterable, Mapping


def repeat(call: Callable[[], object], seconds: float) -> tuple[int, float]:
    """Repeats a call for about so long, and returns how often, and the seconds that it took."""
    count = 0
    began = time.perf_counter()
    while (elapsed := time.perf_counter() - began) < seconds:
        call()
        count += 1
    return count, elapsed


def seconds_per_call(call: Callable[[], object], seconds: float) -> float:
    """The mean time of a call, which is made once to warm up and then repeated for `seconds`."""
    call()
    count, elapsed = repeat(call, seconds)
    return elapsed / count


def sequences_per_second(batches: Iterable, batch_size: int, seconds: float) -> float:
    """How fast endless batches come, once what was prefetched during the start is used up."""
    take = functools.partial(next, iter(batches))
    seconds_per_call(take, seconds / 2)
    return batch_size / seconds_per_call(take, seconds)


def measure_in_turn(
    sides: Mapping[str, Callable[[], float]], rounds: int
) -> dict[str, list[float]]:
    """Calls each side once in a round, and returns the rates that each gave, by its name."""
    rates: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, measure in sides.items():
            rates[name].append(measure())
            print(f"{name}: {rates[name][-1]:,.1f} a second", file=sys.stderr, flush=True)
    return rates
