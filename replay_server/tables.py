"""The config's tables as Reverb tables."""

from typing import Any

import reverb
import tensorflow as tf

from sluice_core.blocks import NORMALIZATION_TABLE, TRAINING_TABLE, BlockFormat
from sluice_core.config import Config, TableConfig
from sluice_core.control import CONTROL_TABLES, INBOX

_INBOX_MESSAGES = 64


def build(config: Config, blocks: BlockFormat | None) -> list[reverb.Table]:
    plain = [_plain(name, table) for name, table in config.replay.tables.items()]
    if not config.has_blocks:
        return plain
    sampler = reverb.selectors.Uniform()
    if config.replay.prioritized:
        sampler = reverb.selectors.Prioritized(config.replay.priority_exponent)
    return [
        _block_table(TRAINING_TABLE, blocks, None if config.read_once else sampler),
        _block_table(NORMALIZATION_TABLE, blocks, None),
        reverb.Table.queue(INBOX, _INBOX_MESSAGES),
        *(_plain(name, TableConfig(max_size=1, sampler="lifo")) for name in CONTROL_TABLES),
        *plain,
    ]


def _block_table(name: str, blocks: BlockFormat | None, sampler: Any) -> reverb.Table:
    """Without a sampler, it gives each block out once."""
    signature = blocks and {
        field.name: tf.TensorSpec((blocks.rows, *field.shape), field.dtype)
        for field in blocks.fields
    }
    return reverb.Table(
        name,
        # Read in order, a table's size says which blocks are left. Readers shuffle them anyway.
        sampler=reverb.selectors.Fifo() if sampler is None else sampler,
        remover=reverb.selectors.Fifo(),
        max_size=2**31 - 1,  # Blocks can be short, so ingest holds the capacity, in steps.
        max_times_sampled=int(sampler is None),
        rate_limiter=reverb.rate_limiters.MinSize(1),
        signature=signature,
    )


def _plain(name: str, table: TableConfig) -> reverb.Table:
    selectors = {
        "uniform": reverb.selectors.Uniform,
        "fifo": reverb.selectors.Fifo,
        "lifo": reverb.selectors.Lifo,
        "max_heap": reverb.selectors.MaxHeap,
        "min_heap": reverb.selectors.MinHeap,
        "prioritized": lambda: reverb.selectors.Prioritized(table.priority_exponent),
    }
    return reverb.Table(
        name,
        sampler=selectors[table.sampler](),
        remover=selectors[table.remover](),
        max_size=table.max_size,
        max_times_sampled=table.max_times_sampled,
        rate_limiter=_rate_limiter(table),
    )


def _rate_limiter(table: TableConfig) -> reverb.rate_limiters.RateLimiter:
    limiter = table.rate_limiter
    if limiter.type == "queue":
        return reverb.rate_limiters.Queue(table.max_size)
    if limiter.type == "min_size":
        return reverb.rate_limiters.MinSize(limiter.min_size)
    return reverb.rate_limiters.SampleToInsertRatio(
        limiter.samples_per_insert, limiter.min_size, limiter.error_buffer
    )
