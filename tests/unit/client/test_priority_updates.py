"""New priorities, and the questions and replies about them: their checks and their bytes."""

import numpy as np
import pytest

from sluice_client.errors import DataError
from sluice_client.reading.priority_client import checked_updates
from sluice_client.wire import priorities, priority_exchange
from sluice_client.wire.priority_exchange import NO_QUESTION, Question, Reply, Totals, Updates
from tests.support.wire_examples import block_priorities_of_release_0_1

QUESTION = Question(
    reader=2**64 - 1,
    id=7,
    first_arrivals=np.array([0, 64]),
    block_keys=np.array([2**64 - 1, 5], np.uint64),
    is_start=np.array([[True, False, True], [False, False, True]]),
)


def as_lists(record):
    return [np.asarray(field).tolist() for field in record]


def test_keys_and_priorities_may_have_any_shape_that_they_share():
    assert as_lists(checked_updates([[1, 2], [1, 3]], [[1, 5], [2, 6]])) == [
        [1, 2, 1, 3],
        [1, 5, 2, 6],
    ]
    with pytest.raises(DataError, match=r"\(2,\) keys for \(2, 1\) priorities"):
        checked_updates([1, 2], [[1], [1]])


def test_the_caller_may_reuse_its_arrays():
    keys = np.array([1, 2], np.int64)
    values = np.array([3, 4], np.float32)
    updates = checked_updates(keys, values)
    keys[:] = 0
    values[:] = 0
    assert as_lists(updates) == [[1, 2], [3, 4]]


@pytest.mark.parametrize("bad", [-1e-9, np.nan, np.inf, 1e31])
def test_one_bad_priority_is_refused_by_the_reader_and_by_the_server(bad):
    with pytest.raises(DataError, match="a priority must be a number from 0"):
        checked_updates([1, 1], [5.0, bad])
    request = priority_exchange.encode_request(Updates(np.array([1]), np.array([bad])), NO_QUESTION)
    with pytest.raises(DataError, match="a priority must be a number from 0"):
        priority_exchange.decode_request(request)
    with pytest.raises(DataError, match="a priority must be a number from 0"):
        priorities.decode(block_priorities_of_release_0_1([1], [bad]))


def test_a_request_arrives_as_it_was_sent_with_the_largest_priority_that_is_allowed():
    updates = checked_updates([-1, 2**62], [0.0, 1e30])
    decoded = priority_exchange.decode_request(priority_exchange.encode_request(updates, QUESTION))
    assert list(map(as_lists, decoded)) == [as_lists(updates), as_lists(QUESTION)]


def test_an_incomplete_request_is_refused():
    request = priority_exchange.encode_request(checked_updates([1], [1.0]), QUESTION)
    with pytest.raises(DataError, match="where its head promises"):
        priority_exchange.decode_request(request[:-1])


def test_a_reader_finds_its_own_reply_among_others():
    def reply(value):
        return Reply(Totals(0.5, 6, value, 1), np.array([9]), np.full((1, 3), value, np.float32))

    published = [priority_exchange.encode_reply(number, reply(number)) for number in (1, 2, 3)]
    assert as_lists(priority_exchange.find_reply(2, published)) == as_lists(reply(2))
    assert priority_exchange.find_reply(4, published) is None


def test_a_block_key_from_release_0_1_that_is_negative_as_an_int64_arrives_unsigned():
    update = block_priorities_of_release_0_1([-1, 3], [0.0, 2.5])
    assert priorities.is_update(update)
    assert priorities.decode(update) == {2**64 - 1: 0.0, 3: 2.5}


def test_an_incomplete_update_from_release_0_1_is_refused():
    update = block_priorities_of_release_0_1([1], [1.0])
    with pytest.raises(DataError, match="cut short"):
        priorities.decode(update[:-1])
