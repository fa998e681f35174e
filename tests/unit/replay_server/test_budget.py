import pytest

from replay_server.store import budget, sizing
from replay_server.store.ledger import Ledger
from tests.unit.replay_server.test_ledger import add
from tests.unit.replay_server.test_sizing import buffer_with, frames


def divided(steps, usable_bytes, **changes):
    """The budget for a buffer of 84x84 frames, and what its table takes with full blocks."""
    buffer = buffer_with(capacity_steps=steps, peak_steps=steps, check_memory=False, **changes)
    block_format = sizing.plan_blocks(buffer, frames(84, 84))
    full_bytes = sizing.table_bytes(steps, block_format)
    return budget.divide(buffer, block_format, usable_bytes), full_bytes


def test_with_memory_to_spare_the_limits_follow_from_the_config_alone():
    limits, full_bytes = divided(20_000, 24e9)
    assert limits == (512e6, round(2 * full_bytes + 512e6))
    assert divided(20_000, 1e12)[0] == limits
    assert divided(20_000, 24e9, open_blocks_mb=50)[0].open_block_bytes == 50e6
    limits, full_bytes = divided(10**6, 1e12)
    assert limits.open_block_bytes == round(full_bytes / 4)


@pytest.mark.parametrize("steps", [1000, 20_000, 100_000, 119_000, 10**6])
def test_the_limits_fit_in_a_small_memory_and_leave_a_table_that_fits_its_capacity(steps):
    limits, full_bytes = divided(steps, 3.5e9)
    assert sum(limits) <= 3.2e9
    assert limits.table_bytes >= round(full_bytes) or full_bytes > 3e9


def test_blocks_without_steps_are_evicted_when_they_fill_the_memory():
    ledger = Ledger(capacity_steps=100, read_once=False)
    ledger.limit_memory(5000, block_overhead_bytes=1000)
    for block_id in range(8):
        add(ledger, block_id, steps=0)
    assert ledger.evict() == [100, 101, 102]
