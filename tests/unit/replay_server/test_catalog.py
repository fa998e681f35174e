"""Which blocks the catalog of a buffer on disk lists, evicts and draws."""

import collections

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replay_server.durability.archive_files import Entry
from replay_server.store.catalog import Catalog, Listing


def listing(key, steps=10, **fields):
    """A block that is told by its key. The buffer has had ten rows for each block up to it."""
    entry = Entry(
        source=1,
        first=10 * key,
        last=10 * key + 9,
        context_rows=0,
        steps=steps,
        first_arrival=10 * key,
        arrived_rows=10 * key + 10,
        priority_count=0,
        bytes=100,
    )
    return Listing(entry._replace(**fields))


def catalog_of(priorities, settled):
    catalog = Catalog()
    for key, priority in enumerate(priorities):
        catalog.add(key, listing(key, file=key // 2), priority)
        if key + 1 == settled:
            catalog.settle()
    return catalog


def probabilities(catalog, from_arrival=-1):
    """By key. It checks that draws are as frequent as they say, and bring their own blocks."""
    draws = catalog.draw(4000, np.random.default_rng(0), from_arrival)
    stated = {draw.key: draw.probability for draw in draws}
    for key, count in collections.Counter(draw.key for draw in draws).items():
        assert count / len(draws) == pytest.approx(stated[key], abs=0.03)
    assert all(draw.listing.entry.first == 10 * draw.key for draw in draws)
    return stated


@pytest.mark.parametrize("settled", [0, 2, 4])
def test_draws_follow_the_latest_priorities(settled):
    catalog = catalog_of([1, 2, 3, 4], settled)
    assert probabilities(catalog) == pytest.approx({0: 0.1, 1: 0.2, 2: 0.3, 3: 0.4})
    catalog.set_priorities({3: 1, 0: 4, 99: 50})
    assert probabilities(catalog) == pytest.approx({0: 0.4, 1: 0.2, 2: 0.3, 3: 0.1})


@pytest.mark.parametrize("settled", [0, 2, 4])
def test_draws_from_an_arrival_leave_out_only_the_blocks_that_end_before_it(settled):
    catalog = catalog_of([1, 1, 1, 1], settled)
    assert probabilities(catalog, from_arrival=19) == pytest.approx(dict.fromkeys([1, 2, 3], 1 / 3))
    assert probabilities(catalog, from_arrival=20) == {2: 0.5, 3: 0.5}
    assert catalog.count_from(20) == 2
    assert probabilities(catalog, from_arrival=40) == {}


def test_the_blocks_of_evicted_files_are_removed():
    catalog = catalog_of([1] * 6, settled=6)
    assert catalog.remove_files_before(2) == [0, 1, 2, 3]
    assert probabilities(catalog) == {4: 0.5, 5: 0.5}


def test_the_last_entry_of_a_source_is_that_with_its_latest_rows():
    catalog = Catalog()
    for key, source in enumerate([5, 6, 5, 7, 6, 8]):
        catalog.add(key, listing(key, source=source), 1)
    catalog.settle()
    assert [entry.first for entry in catalog.last_entries(range(5, 8))] == [20, 40, 30]


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from("aaasre"), st.integers(0, 12)), max_size=40))
def test_it_lists_what_a_plain_dict_would(operations):
    catalog = Catalog()
    steps_by_key = {}
    for key, (operation, number) in enumerate(operations):
        if operation == "a":
            catalog.add(key, listing(key, steps=number), 1)
            catalog.show_new_blocks()
            steps_by_key[key] = number
        elif operation == "s":
            catalog.settle()
        elif operation == "r":
            assert catalog.remove([number]) == [number] * (number in steps_by_key)
            steps_by_key.pop(number, None)
        else:
            evicted = []
            while sum(list(steps_by_key.values())[1:]) >= number + 1:
                evicted.append(min(steps_by_key))
                del steps_by_key[evicted[-1]]
            assert catalog.evict(capacity_steps=number + 1) == evicted
        assert catalog.steps == sum(steps_by_key.values())
        assert catalog.bytes == 100 * len(catalog) == 100 * len(steps_by_key)
        assert catalog.count_from(-1) == len(steps_by_key)
    assert probabilities(catalog).keys() == steps_by_key.keys()
    assert sorted(catalog.clear()) == sorted(steps_by_key)
