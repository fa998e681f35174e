from hypothesis import given
from hypothesis import strategies as st

from replay_server.store.interface import Block, RowRange
from replay_server.store.ledger import Ledger


def add(ledger, block_id, steps, replaces=None):
    """Adds a block whose key is its id plus 100, and that takes ten bytes a step."""
    block = Block(block_id, replaces, columns=[], steps=steps, rows=RowRange(0, 0, 0))
    ledger.add(block, key=block_id + 100, size_bytes=10 * steps)


@given(block_steps=st.lists(st.integers(0, 8), max_size=20), capacity=st.integers(1, 20))
def test_eviction_keeps_the_fewest_newest_blocks_that_fill_the_capacity(block_steps, capacity):
    ledger = Ledger(capacity, read_once=False)
    evicted = []
    for block_id, steps in enumerate(block_steps):
        add(ledger, block_id, steps)
        evicted += ledger.evict()

    assert evicted == list(range(100, 100 + len(evicted)))
    kept = block_steps[len(evicted) :]
    assert (ledger.steps, ledger.bytes) == (sum(kept), 10 * sum(kept))
    assert sum(kept) >= min(capacity, sum(block_steps))
    assert sum(kept[1:]) < capacity


def test_a_replaced_block_stops_counting_and_is_given_for_deletion_once():
    ledger = Ledger(100, read_once=False)
    add(ledger, 0, steps=2)
    add(ledger, 1, steps=5, replaces=0)
    assert (ledger.steps, ledger.bytes) == (5, 50)
    assert ledger.take_replaced() == [100]
    assert ledger.take_replaced() == []


def test_a_block_may_replace_one_that_was_evicted():
    ledger = Ledger(4, read_once=False)
    add(ledger, 0, steps=2)
    add(ledger, 1, steps=4)
    assert ledger.evict() == [100]
    add(ledger, 2, steps=3, replaces=0)
    assert (ledger.steps, ledger.take_replaced()) == (7, [])


def test_blocks_that_were_read_leave_oldest_first_and_need_no_deletion():
    ledger = Ledger(100, read_once=True)
    for block_id, steps in enumerate([1, 2, 4]):
        add(ledger, block_id, steps)
    ledger.remove_read(blocks_left=2)
    assert ledger.steps == 6
    assert ledger.take_replaced() + ledger.evict() == []
