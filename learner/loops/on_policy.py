"""On-policy collection: one rollout for each policy version, read once."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from sluice_client.errors import Unavailable
from sluice_client.reading.decoding import Columns, decode
from sluice_client.reading.read_once_fetcher import ReadOnceFetcher
from sluice_client.waiting import Wait
from sluice_client.wire.blocks import (
    CONTEXT,
    INDEX,
    KIND,
    PADDING,
    SOURCE,
    BlockFormat,
    split_source,
)
from sluice_client.wire.layout import RowKind
from sluice_client.wire.tables import NORMALIZATION_TABLE, TRAINING_TABLE
from sluice_core.config.schema import Config

from ..coordination.coordinator import Coordinator
from ..progress.counters import Progress
from ..trainer import TrainedPolicy


@dataclasses.dataclass(frozen=True)
class Rollout:
    blocks: BlockFormat
    rows: Columns
    steps: np.ndarray  # Rows, by actor, environment and time. Each acted on the row before it.
    dropped: int

    @property
    def continues(self) -> np.ndarray:
        """Whether each step's successor in `steps` is the next of the same episode."""
        source, index = self.rows[SOURCE][self.steps], self.rows[INDEX][self.steps]
        # Between two episodes lies a reset, which has a row number but is not a step.
        return np.append((np.diff(source) == 0) & (np.diff(index) == 1), False)

    def count_into(self, progress: Progress, updates: int) -> None:
        progress.env_steps += len(self.steps)
        progress.updates += updates
        progress.policy_version += 1
        progress.dropped_steps += self.dropped


def rollouts(
    coordinator: Coordinator, progress: Progress, config: Config, policy: TrainedPolicy
) -> Iterator[Rollout]:
    """A rollout of the policy as it is then, until those counted into `progress` end the run."""
    while (left := config.learner.max_steps - progress.env_steps) > 0:
        coordinator.set_policy(policy.serialize())
        coordinator.stopwatch.switch("waiting")
        rollout = collect(
            coordinator, min(config.rollout_steps or left, left), progress.policy_version
        )
        coordinator.stopwatch.switch("training")
        yield rollout


def collect(coordinator: Coordinator, wanted: int, policy_version: int) -> Rollout:
    """Blocks until it has `wanted` steps of that version, from whichever actors stay alive."""
    fetched: list[tuple[Any, Columns]] = []
    steps = np.zeros(0, np.int64)
    while len(steps) < wanted:
        coordinator.await_actors()
        _grant_and_wait(coordinator, wanted - len(steps))
        if (more := _empty_table(coordinator, TRAINING_TABLE)) is None:
            continue
        # A restarted server may cut other blocks, so windows are found before rows are joined.
        fetched.append((coordinator.blocks.window_starts(more, 2) + 1, more))
        offsets = np.cumsum([0, *(len(part[INDEX]) for _, part in fetched)])
        ends = np.concatenate(
            [at + offset for (at, _), offset in zip(fetched, offsets, strict=False)]
        )
        rows = {name: np.concatenate([part[name] for _, part in fetched]) for name in more}
        every = _in_order(coordinator, rows, ends[rows[KIND][ends] == RowKind.STEP.value])
        steps = every[rows["policy_version"][every] == policy_version][:wanted]
    return Rollout(coordinator.blocks, rows, steps, dropped=len(every) - len(steps))


def read_normalization_table(coordinator: Coordinator) -> tuple[Columns, np.ndarray] | None:
    """All of its rows, and the places of the real ones in the order of a rollout's."""
    if (rows := _empty_table(coordinator, NORMALIZATION_TABLE)) is None:
        return None
    own = np.flatnonzero(~rows[CONTEXT] & (rows[INDEX] != PADDING))
    return rows, _in_order(coordinator, rows, own)


def _grant_and_wait(coordinator: Coordinator, steps: int) -> None:
    numbers = coordinator.numbers
    actors = sorted(coordinator.actors.items(), key=lambda a: numbers.get(a[0], len(numbers)))
    envs = np.cumsum([0, *(actor.envs for _, actor in actors)])
    shares = np.diff(steps * envs // max(envs[-1], 1)).tolist()
    coordinator.grant({key: share for (key, _), share in zip(actors, shares, strict=True)})
    wait = Wait("the actors to finish a rollout", stop=coordinator.stop, quiet_seconds=30.0)
    while any(coordinator.unused().values()) or any(
        a.has_open_blocks for a in coordinator.actors.values()
    ):
        wait.pause(expected_seconds=coordinator.rhythm.seconds)
        coordinator.refresh()
    coordinator.rhythm.record(wait)


def _empty_table(coordinator: Coordinator, table: str) -> Columns | None:
    try:
        taken = coordinator.shards.each(
            lambda c: ReadOnceFetcher.for_table(c, table).take(), coordinator.servers
        )
    except Unavailable:  # What a dying server takes with it is collected anew.
        return None
    fetched = [chunk for part in taken.values() for chunk in part]
    return decode(coordinator.blocks, fetched) if fetched else None


def _in_order(coordinator: Coordinator, rows: Columns, at: np.ndarray) -> np.ndarray:
    """Sorts out the order of arrival, so that a seed decides the weights. Drops repeated rows."""
    sources, indices = rows[SOURCE][at], rows[INDEX][at]
    writers, inverse = np.unique(split_source(sources)[0], return_inverse=True)
    numbers = np.array([coordinator.numbers.get(writer, -1) for writer in writers.tolist()])
    order = np.lexsort((indices, sources, numbers[inverse]))
    is_new = (np.diff(sources[order], prepend=-1) != 0) | (np.diff(indices[order], prepend=-1) != 0)
    return at[order[is_new]]
