"""A step that cannot be stored as it is fails its own call, by name, and harms no other step."""

import collections

import numpy as np
import pytest

from sluice import BlockObserver, FlushingObserver, ReplayServer, SequenceStream, SluiceError
from tests.support import steps

Step = collections.namedtuple("Step", ["step_type", "observation", "row"], defaults=[()])
TABLE = {"max_size": 99, "sampler": "fifo", "max_times_sampled": 1}


def step(number, step_type=1, key="number"):
    return Step(step_type, {key: number})


@pytest.fixture(scope="module")
def server():
    with ReplayServer({"replay": {"read_once": True, "tables": {"plain": TABLE}}}) as server:
        yield server


def read_blocks(server):
    with SequenceStream(server, sequence_length=1, batch_size=99) as stream:
        (batch,) = stream.as_numpy(until_empty=True)
    return sorted(batch["observation/number"].ravel().tolist())


def read_items(server):
    return [item[1][2][0] for item in steps.take_items(server.address, "plain")]


@pytest.fixture(params=["blocks", "items"])
def observer_and_reader(request, server):
    if request.param == "blocks":
        return BlockObserver(server), read_blocks
    return FlushingObserver(server.address, "plain", 1), read_items


def test_refused_steps_leave_the_others_as_they_were_given(server, observer_and_reader):
    observer, read = observer_and_reader
    refusals = [
        (step(5, key="renamed"), "observation/renamed is new, and observation/number is missing"),
        (step(300), "observation/number is 300, which does not fit the int8"),
        (step(5, step_type=7), "step_type is 7"),
        (step(5, step_type=-1), "step_type is -1"),
        (step(5, step_type=1.0), "step_type holds float64"),
    ]
    with observer:
        for step_type in (7, 0.5, "first"):  # A refused first step does not decide the fields.
            with pytest.raises(SluiceError, match="step_type"):
                observer(step(0.5, step_type, key="other"))
        observer(step(np.int8(0)))
        for number, (refused, message) in enumerate(refusals, 1):
            with pytest.raises(SluiceError, match=message):
                observer(refused)
            observer(step(number))
    assert read(server) == [0, 1, 2, 3, 4, 5]


class Key(int):
    """Keys that differ, and read the same."""

    def __str__(self):
        return "key"


@pytest.mark.parametrize(
    ("first", "message"),
    [
        (Step(1, 0, row={"index": 5}), "row/index needs another name"),
        (Step(1, {Key(1): 1, Key(2): 2}), "observation/key is the name of two fields"),
        (Step(1.0, 0), "step_type holds float64"),
        (Step(True, 0), "step_type holds bool"),
        (Step([1, 1], np.zeros(2)), "step_type"),
    ],
)
def test_a_block_observer_refuses_what_blocks_cannot_hold_at_the_first_call(server, first, message):
    with BlockObserver(server) as observer, pytest.raises(SluiceError, match=message):
        observer(first)
