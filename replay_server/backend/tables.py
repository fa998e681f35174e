"""Makes the Reverb tables that a `ReplaySpec` asks for."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from sluice_client.wire import chunks
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.tables import (
    LEARNER_STATE,
    NORMALIZATION_TABLE,
    POLICY,
    WEIGHTS_INBOX,
    WEIGHTS_SLOTS,
    WEIGHTS_STATE,
    tables_of,
)
from sluice_core.replay_spec import BufferSpec, RateLimiterConfig, ReplaySpec, TableConfig

from . import binding

DRAWS_IN_TABLE = 2  # For a buffer on disk.

# Writers' messages wait here for ingest. When it is full, the writers wait.
_INBOX = TableConfig(
    max_size=64, sampler="fifo", max_times_sampled=1, rate_limiter=RateLimiterConfig(type="queue")
)
# Holds only the latest item, such as the server's state or the policy.
_CONTROL = TableConfig(max_size=1, sampler="lifo")
_UNBOUNDED = 2**31 - 1  # Blocks can be short, so the store holds the capacity, in steps.
_UNIFORM = TableConfig(max_size=_UNBOUNDED, sampler="uniform")
# A block's priority is the sum of its steps', each of which has been raised to the exponent.
_PRIORITIZED = TableConfig(max_size=_UNBOUNDED, sampler="prioritized", priority_exponent=1.0)
# If a table is read in order, its size says which blocks are left. Readers shuffle them anyway.
_READ_ONCE = TableConfig(max_size=_UNBOUNDED, sampler="fifo", max_times_sampled=1)
# A block's priority is its serial number, so one that a reader puts back is first again.
_QUEUE = TableConfig(max_size=_UNBOUNDED, sampler="min_heap", max_times_sampled=1)
# A buffer on disk has only a few draws in its tables, and each is given out once.
_DRAWS = TableConfig(
    max_size=DRAWS_IN_TABLE,
    sampler="fifo",
    max_times_sampled=1,
    rate_limiter=RateLimiterConfig(type="queue"),
)


class _Limits(NamedTuple):
    """The arguments of Reverb's rate limiter, in its order.

    It keeps `inserts * samples_per_insert - samples` between `min_diff` and `max_diff`.
    """

    samples_per_insert: float
    min_size_to_sample: int
    min_diff: float
    max_diff: float


def build(spec: ReplaySpec, block_format: BlockFormat | None) -> list[Any]:
    """Makes every table of a server, as objects of Reverb's compiled module.

    Args:
        spec: The buffers and the plain tables to hold.
        block_format: The format of `training_table`'s blocks, if it is known. It gives their tables
            a signature, from which Reverb's own client learns the names of the columns.
    """
    tables = []
    if spec.buffer is not None:
        signature = None if block_format is None else _signature(block_format)
        tables += _buffer_tables(spec.buffer, signature)
        tables.append(_table(NORMALIZATION_TABLE, _READ_ONCE, signature))
        tables += [_table(name, _CONTROL) for name in (LEARNER_STATE, POLICY)]
    for buffer in spec.named_buffers:
        tables += _buffer_tables(buffer)
    if spec.buffers:
        tables.append(_table(WEIGHTS_INBOX, _INBOX))
        tables += [_table(name, _CONTROL) for name in (WEIGHTS_STATE, *WEIGHTS_SLOTS)]
    return tables + [_table(name, config) for name, config in spec.plain_tables.items()]


def describe(tables: Sequence[Any]) -> list[bytes]:
    """The settings of each table from `build`, as Reverb's serialized `TableInfo`."""
    return [table.info() for table in tables]


def _buffer_tables(buffer: BufferSpec, signature: bytes | None = None) -> list[Any]:
    names = tables_of(buffer.name)
    tables = [
        _table(names.blocks, _block_table_config(buffer), signature),
        _table(names.inbox, _INBOX),
        _table(names.state, _CONTROL),
        _table(names.episode_log, _CONTROL),
    ]
    if buffer.prioritized:
        tables += [_table(names.priority_inbox, _INBOX), _table(names.priority_replies, _CONTROL)]
    if buffer.newest_steps:
        tables.append(_table(names.newest_blocks, _DRAWS if buffer.storage == "disk" else _UNIFORM))
    return tables


def _block_table_config(buffer: BufferSpec) -> TableConfig:
    if buffer.storage == "disk":
        return _DRAWS
    if buffer.is_queue:
        return _QUEUE
    if buffer.read_once:
        return _READ_ONCE
    return _PRIORITIZED if buffer.prioritized else _UNIFORM


def _signature(block_format: BlockFormat) -> bytes:
    columns = {
        field.name: (field.dtype, (block_format.rows, *field.shape))
        for field in block_format.fields
    }
    return chunks.signature(columns)


def _table(name: str, config: TableConfig, signature: bytes | None = None) -> Any:
    reverb = binding.load()
    selectors = {
        "uniform": reverb.UniformSelector,
        "fifo": reverb.FifoSelector,
        "lifo": reverb.LifoSelector,
        "max_heap": lambda: reverb.HeapSelector(min_heap=False),
        "min_heap": lambda: reverb.HeapSelector(min_heap=True),
        "prioritized": lambda: reverb.PrioritizedSelector(config.priority_exponent),
    }
    return reverb.Table(
        name=name,
        sampler=selectors[config.sampler](),
        remover=selectors[config.remover](),
        max_size=config.max_size,
        max_times_sampled=config.max_times_sampled,
        rate_limiter=reverb.RateLimiter(*_limits(config)),
        extensions=[],
        signature=signature,
    )


def _limits(config: TableConfig) -> _Limits:
    limiter = config.rate_limiter
    if limiter.type == "queue":
        return _Limits(
            samples_per_insert=1.0, min_size_to_sample=1, min_diff=0.0, max_diff=config.max_size
        )
    if limiter.type == "min_size":
        return _Limits(
            samples_per_insert=1.0,
            min_size_to_sample=limiter.min_size,
            min_diff=-sys.float_info.max,
            max_diff=sys.float_info.max,
        )
    # The config's checks ask for both.
    assert limiter.samples_per_insert is not None and limiter.error_buffer is not None
    diff_at_min_size = limiter.samples_per_insert * limiter.min_size
    return _Limits(
        samples_per_insert=limiter.samples_per_insert,
        min_size_to_sample=limiter.min_size,
        min_diff=diff_at_min_size - limiter.error_buffer,
        max_diff=diff_at_min_size + limiter.error_buffer,
    )
