"""A nest can be taken apart, described in JSON, and put together again."""

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice_client.errors import DataError
from sluice_client.nests.structure import Structure, flatten
from sluice_client.wire import nest
from sluice_client.wire.layout import Field, Layout
from sluice_client.wire.nest import Node

NESTS = st.recursive(
    st.integers() | st.none(),
    lambda nests: (
        st.lists(nests, max_size=3)
        | st.lists(nests, max_size=3).map(tuple)
        | st.dictionaries(st.text(max_size=2) | st.integers(0, 3), nests, max_size=3)
    ),
    max_leaves=10,
)


@given(NESTS)
def test_a_nest_is_rebuilt_from_its_description_and_its_leaves(original):
    structure = Structure(original)
    node = msgspec.json.decode(msgspec.json.encode(structure.node), type=Node)
    assert list(nest.leaf_paths(node)) == structure.paths
    assert repr(nest.builder(node)(structure.leaves(original))) == repr(original)


def test_a_nest_that_holds_itself_is_refused():
    endless = []
    endless.append(endless)
    with pytest.raises(DataError, match="over 32 levels deep"):
        flatten(endless)


def test_the_names_in_a_description_are_never_run():
    node = Node("record", (Node(),), keys=("x); import os #",), name="a b")
    assert repr(nest.builder(node)([1])) == "Record(_0=1)"


@pytest.mark.parametrize(
    "node",
    [
        None,
        Node("list", (Node(), Node())),
        Node("dict", (Node(),), keys=("b",)),
        Node("dict", (Node(),), keys=()),
        Node("none", (Node(),)),
    ],
)
def test_a_layout_whose_nest_does_not_have_its_fields_is_refused(node):
    good = Layout.of_nest(Node("dict", (Node(),), keys=("a",)), [Field(("a",), "int8")])
    good.check_nest()
    with pytest.raises(DataError):
        Layout("nest", good.fields, node).check_nest()
