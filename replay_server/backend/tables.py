"""The config's tables as Reverb tables."""

import sys
from typing import Any

from sluice_client.wire import chunks
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.tables import CONTROL_TABLES, INBOX, NORMALIZATION_TABLE, TRAINING_TABLE
from sluice_core.replay_spec import RateLimiterConfig, ReplaySpec, TableConfig

from . import binding

_INBOX = TableConfig(
    max_size=64, sampler="fifo", max_times_sampled=1, rate_limiter=RateLimiterConfig(type="queue")
)
_CONTROL = TableConfig(max_size=1, sampler="lifo")
_UNBOUNDED = 2**31 - 1  # Blocks can be short, so ingest holds the capacity, in steps.
# Read in order, a table's size says which blocks are left. Readers shuffle them anyway.
_READ_ONCE = TableConfig(max_size=_UNBOUNDED, sampler="fifo", max_times_sampled=1)


def build(spec: ReplaySpec, blocks: BlockFormat | None) -> list[Any]:
    buffer = spec.buffer
    plain = [_table(name, table) for name, table in spec.plain_tables.items()]
    if buffer is None:
        return plain
    reusable = TableConfig(
        max_size=_UNBOUNDED,
        sampler="prioritized" if buffer.prioritized else "uniform",
        priority_exponent=buffer.priority_exponent,
    )
    signature = None
    if blocks is not None:
        forms = {field.name: (field.dtype, (blocks.rows, *field.shape)) for field in blocks.fields}
        signature = chunks.signature(forms)
    return [
        _table(TRAINING_TABLE, _READ_ONCE if buffer.read_once else reusable, signature),
        _table(NORMALIZATION_TABLE, _READ_ONCE, signature),
        _table(INBOX, _INBOX),
        *(_table(name, _CONTROL) for name in CONTROL_TABLES),
        *plain,
    ]


def _table(name: str, table: TableConfig, signature: bytes | None = None) -> Any:
    reverb = binding.load()
    selectors = {
        "uniform": reverb.UniformSelector,
        "fifo": reverb.FifoSelector,
        "lifo": reverb.LifoSelector,
        "max_heap": lambda: reverb.HeapSelector(min_heap=False),
        "min_heap": lambda: reverb.HeapSelector(min_heap=True),
        "prioritized": lambda: reverb.PrioritizedSelector(table.priority_exponent),
    }
    return reverb.Table(
        name=name,
        sampler=selectors[table.sampler](),
        remover=selectors[table.remover](),
        max_size=table.max_size,
        max_times_sampled=table.max_times_sampled,
        rate_limiter=reverb.RateLimiter(*_limits(table)),
        extensions=[],
        signature=signature,
    )


def _limits(table: TableConfig) -> tuple[float, int, float, float]:
    """Samples for each insert, the least size, and how far inserts may lead samples."""
    limiter = table.rate_limiter
    if limiter.type == "queue":
        return 1.0, 1, 0.0, table.max_size
    if limiter.type == "min_size":
        return 1.0, limiter.min_size, -sys.float_info.max, sys.float_info.max
    ratio, slack = limiter.samples_per_insert, limiter.error_buffer
    assert ratio is not None and slack is not None  # The config's checks ask for both.
    lead = ratio * limiter.min_size
    return ratio, limiter.min_size, lead - slack, lead + slack
