"""Works out for how long a run had trained when it logged each line of its metrics."""

import itertools
import math
from collections.abc import Mapping

from .records import Record, follows_resume, is_finite


def seconds_trained(records: list[Record], first_steps: Mapping[int, int]) -> list[float]:
    """Returns the wall-clock time up to each record, less the time between a stop and a resume.

    Training that a crash undid still counts, since its time was spent.

    Args:
        records: All the lines of `metrics.jsonl`, in order.
        first_steps: The step from which each start of the learner trained, where that is known.
    """
    durations = []
    for index, record in enumerate(records):
        gap = _seconds_between(records[index - 1], record) if index else math.inf
        if index and not follows_resume(record, records[index - 1]):
            durations.append(gap)
            continue
        steps = record["env_steps"]
        logged_steps = (earlier["env_steps"] for earlier in records[:index])
        likely_first_step = max((logged for logged in logged_steps if logged < steps), default=0)
        first_step = first_steps.get(record.get("start", 0), likely_first_step)
        durations.append(min(_seconds_since_start(record, first_step), gap))
    return list(itertools.accumulate(durations))


def _seconds_between(earlier: Record, later: Record) -> float:
    if not (is_finite(earlier.get("time")) and is_finite(later.get("time"))):
        return 0.0
    return max(later["time"] - earlier["time"], 0.0)  # The clock may have been set back.


def _seconds_since_start(first_record: Record, first_step: float) -> float:
    """No line says when a learner started, but the rate in its first is measured from then."""
    rate = first_record.get("steps_per_second", 0)
    if not is_finite(rate) or rate <= 0:
        return 0.0
    return max(first_record["env_steps"] - first_step, 0) / rate
