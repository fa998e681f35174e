"""Observations whose dicts have any keys that Gymnasium allows."""

import numpy as np
import pytest
import tree

from sluice_client.adapters.gymnasium.keys import stored_keys
from sluice_client.wire import message
from sluice_core.config import loader
from sluice_core.envs import environments
from sluice_core.envs.task import make_task
from sluice_core.spaces.leaves import nest, observation_leaves, unnest, with_text_keys
from tests.support.odd_keys import SPACES, Colour, Joint, Sensor, Side, dict_of, odd_keys
from tests.support.processes import tiny


@pytest.mark.parametrize(
    ("keys", "stored"),
    [
        (["a", 7, Joint.KNEE], ["a", 7, 40]),
        ([True, None, (0, 1), Colour.RED], ["True", "None", "(0, 1)", "Colour.RED"]),
        ([1, "1", "1#0"], ["1#0#0", "1", "1#0"]),
        ([Sensor(1), Sensor(2), frozenset("ab")], ["Sensor#0", "Sensor#1", "frozenset#2"]),
        (["a\0", "a\\x00", 2**64], ["a\\x00#0", "a\\x00", "18446744073709551616"]),
    ],
)
def test_stored_keys_are_distinct_and_the_same_in_every_process(keys, stored):
    assert list(stored_keys(keys).values()) == stored


def test_the_layout_can_be_sent_and_a_stack_of_frames_fits_its_space():
    task = make_task(loader.load(tiny("sac", env=odd_keys("any", frame_stack=2))))
    assert message.decode_layout(bytes(message.encode_layout(task.layout))) == task.layout
    with environments.make(task.env) as env:
        observation, _ = env.reset(seed=0)
        assert env.observation_space.contains(observation)


def test_keys_that_cannot_be_sorted_are_nested_as_text():
    leaves = list(observation_leaves(SPACES["any"]))
    numbers = list(range(len(leaves)))
    nested = nest(leaves, numbers)
    assert sorted(tree.flatten(nested)) == unnest(leaves, nested) == numbers
    assert Side.LEFT in nested and isinstance(nested["counted"], tuple)


def test_keys_that_can_be_sorted_are_nested_as_they_are_unless_text_is_asked_for():
    leaves = list(observation_leaves(dict_of(3, np.int64(7))))
    assert nest(leaves, "ab") == {3: "a", 7: "b"}
    assert nest(with_text_keys(leaves), "ab") == {"3": "a", "7": "b"}
