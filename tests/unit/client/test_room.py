"""A writer sends no more than its share of a paced buffer's room, but always gets a turn."""

import msgspec

from sluice_client.wire.state import Flow, WriterState
from sluice_client.writing.room import Room
from tests.support.wire_examples import server_state
from tests.unit.replay_server.samples import encoded


def room(room_steps):
    """That of writer 1, of which the server has 100 steps, and which has one other beside it."""
    writers = {1: WriterState(steps=100, alive=True), 2: WriterState(alive=True)}
    result = Room(writer_id=1)
    flow = Flow(room_steps=room_steps)
    result.update(msgspec.structs.replace(server_state(), writers=writers, flow=flow))
    return result


def test_messages_follow_each_other_up_to_the_writers_share():
    assert room(40).fits(encoded("s", steps=120), has_any_under_way=True)
    assert not room(40).fits(encoded("s", steps=121), has_any_under_way=True)


def test_a_message_that_exceeds_the_share_goes_alone():
    assert room(1).fits(encoded("s", steps=5000), has_any_under_way=False)


def test_a_full_buffer_takes_only_messages_without_rows():
    assert not room(0).fits(encoded("s", steps=101), has_any_under_way=False)
    assert room(0).fits(encoded("", steps=100, closed=True), has_any_under_way=True)
