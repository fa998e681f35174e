"""The loop of every on-policy algorithm: publish the policy, collect a rollout, and train on it.

A rollout is the steps that all actors together take with one version of the policy. The actors
stand still while the learner trains, because it grants them exactly one rollout's steps for each
version. Reading a block takes it out of its table.
"""

from collections.abc import Iterator

import numpy as np

from sluice_client.errors import Unavailable
from sluice_client.reading.decoding import Columns, decode, row_count
from sluice_client.waiting import Wait, WaitEstimator
from sluice_client.wire.blocks import CONTEXT, INDEX, PADDING
from sluice_client.wire.tables import NORMALIZATION_TABLE, TRAINING_TABLE
from sluice_core.config.schema import Config

from ..coordination.coordinator import Coordinator
from ..coordination.grants import divide_rollout
from ..progress.counters import Progress
from ..trainer import TrainedPolicy
from .rollout import Rollout, RolloutBuilder, in_canonical_order


def rollouts(
    coordinator: Coordinator, progress: Progress, config: Config, policy: TrainedPolicy
) -> Iterator[Rollout]:
    """Yields rollouts until the run's end, each collected with the policy as it is by then.

    The caller trains on each, and calls its `count_into` before asking for the next. Asking blocks
    while the actors collect, and raises what `Coordinator.refresh` does.
    """
    wait_estimator = WaitEstimator()
    while (steps_left := config.learner.max_steps - progress.env_steps) > 0:
        coordinator.set_policy(policy.serialize())
        coordinator.stopwatch.switch("waiting")
        size = min(config.rollout_steps or steps_left, steps_left)
        rollout = _collect(coordinator, size, progress.policy_version, wait_estimator)
        coordinator.stopwatch.switch("training")
        yield rollout


def read_normalization_table(coordinator: Coordinator) -> tuple[Columns, np.ndarray] | None:
    """Takes all rows out of the table that feeds the normalizers.

    Returns:
        The rows, and the indices of those that are neither padding nor copies, ordered as a
        rollout's steps are. None if the table is empty, or no server answers.
    """
    rows = _take_all(coordinator, NORMALIZATION_TABLE)
    if rows is None:
        return None
    original = np.flatnonzero(~rows[CONTEXT] & (rows[INDEX] != PADDING))
    return rows, in_canonical_order(rows, original, coordinator.actor_numbers)


def _collect(
    coordinator: Coordinator, size: int, policy_version: int, wait_estimator: WaitEstimator
) -> Rollout:
    """Blocks until it has `size` steps of that version of the policy.

    One pass is enough unless an actor or a server dies. What is then missing is granted again.
    """
    builder = RolloutBuilder(size, policy_version)
    missing_steps = size
    while True:
        coordinator.await_actors()
        envs = {writer_id: actor.envs for writer_id, actor in coordinator.actors.items()}
        coordinator.allow_steps(divide_rollout(missing_steps, envs, coordinator.actor_numbers))
        _await_granted_steps(coordinator, wait_estimator)
        fetched = _take_all(coordinator, TRAINING_TABLE)
        if fetched is None:
            continue
        rollout = builder.add(coordinator.block_format, fetched, coordinator.actor_numbers)
        missing_steps = size - len(rollout.steps)
        if not missing_steps:
            return rollout


def _await_granted_steps(coordinator: Coordinator, wait_estimator: WaitEstimator) -> None:
    """Blocks until the tables hold all the steps that were granted to actors that still live."""
    wait = Wait("the actors to finish a rollout", stop=coordinator.stop, quiet_seconds=30.0)
    while _is_collecting(coordinator):
        wait.pause(expected_seconds=wait_estimator.seconds)
        coordinator.refresh()
    wait_estimator.record(wait)


def _is_collecting(coordinator: Coordinator) -> bool:
    if any(coordinator.unused_steps().values()):
        return True
    # Rows that have reached a server are in its tables only once their block has been cut.
    return any(actor.has_unavailable_rows for actor in coordinator.actors.values())


def _take_all(coordinator: Coordinator, table: str) -> Columns | None:
    """Empties a table on every server, and returns its rows, or None if there were none.

    Blocks that are overdue come with a later call.
    """
    try:
        by_shard = coordinator.shards.each(
            lambda shard: shard.fetcher(table, is_only_reader=True).take(), coordinator.servers
        )
    except Unavailable:  # What a dying server takes with it is collected anew.
        return None
    block_format = coordinator.block_format
    chunks = [chunk for of_shard in by_shard.values() for chunk in of_shard]
    # A late block may be from before its server restarted with another length of block.
    chunks = [chunk for chunk in chunks if row_count(chunk) == block_format.rows]
    return decode(block_format, chunks) if chunks else None
