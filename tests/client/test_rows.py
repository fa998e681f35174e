"""What a `Writer` is given is what a `Reader` gives back, or the call fails and names the field."""

import collections
import dataclasses
import subprocess
import sys

import numpy as np
import pytest

from sluice_client import Buffer, Reader, Writer
from tests.support.client_rows import length, sampled, write
from tests.support.server_command import Server, until

Pose = collections.namedtuple("Pose", ["x", "angle"])


@dataclasses.dataclass
class Memory:
    hidden: np.ndarray


def test_a_server_with_no_config_gives_back_the_few_rows_that_it_was_given():
    with Server() as server, Writer(server.address) as writer:
        for number in range(5):
            writer.add({"n": number})
        writer.flush()
        assert length(server.address, "training_table") == 5
        assert sampled(server.address, "training_table") == set(range(5))


def test_a_nest_comes_back_in_its_own_containers_names_and_dtypes(server):
    buffer = server.new()
    row = {
        "pose": Pose(np.float16(1.5), [np.int8(-3), (True,)]),
        "memory": Memory(np.arange(6, dtype=np.uint16).reshape(2, 3)),
        "absent": None,
        "empty": {},
        7: np.uint64(2**64 - 1),
    }
    with Writer(server.address, buffer=buffer) as writer:
        writer.add(row)
    with Reader(server.address, buffer=buffer, batch_size=2) as reader:
        data = reader.sample().data
    assert list(data) == list(row)
    assert (data["absent"], data["empty"]) == (None, {})
    assert type(data["pose"]).__name__ == "Pose"
    small, (flag,) = data["pose"].angle
    assert (type(data["pose"].angle), type(data["pose"].angle[1])) == (list, tuple)
    leaves = [data["pose"].x, small, flag, data["memory"].hidden, data[7]]
    assert [leaf.dtype.name for leaf in leaves] == ["float16", "int8", "bool", "uint16", "uint64"]
    expected = [1.5, -3, True, [[0, 1, 2], [3, 4, 5]], 2**64 - 1]
    assert [leaf.tolist() for leaf in leaves] == [[value] * 2 for value in expected]


def test_no_name_is_reserved_and_no_value_has_a_meaning(server):
    buffer = server.new()
    names = ["last", "data", "key", "weight", "mask", "row/index", "%last", "", "é b", "step_type"]
    row = {name: number for number, name in enumerate(names)}
    with Writer(server.address, buffer=buffer) as writer:
        writer.add(row | {"row": {"kind": 3}, "observation": np.nan, "reward": -np.inf})
    with Reader(server.address, buffer=buffer, batch_size=1) as reader:
        batch = reader.sample()
    assert {name: batch.data[name].item() for name in names} == row
    assert batch.data["row"]["kind"] == 3
    assert np.isnan(batch.data["observation"]) and batch.data["reward"] == -np.inf
    assert batch.last.tolist() == [False]


def test_a_bare_array_is_a_row_and_is_copied_when_it_is_added(server):
    buffer = server.new()
    array = np.zeros((2, 2), np.float32)
    with Writer(server.address, buffer=buffer) as writer:
        writer.add(array.T, last=True)
        array += 1
    with Reader(server.address, buffer=buffer, batch_size=3) as reader:
        batch = reader.sample()
        batch.data[:] += 5  # It is the caller's to change.
        assert reader.sample().data.tolist() == [[[0, 0], [0, 0]]] * 3
    assert batch.weight.tolist() == [1, 1, 1]
    assert batch.mask.tolist() == batch.last.tolist() == [True] * 3
    assert (batch.key.dtype, batch.key.shape) == (np.int64, (3,))


def test_add_and_extend_keep_each_environments_rows_in_one_order(server):
    buffer = server.new("queue")
    numbers = np.arange(12)[:, None] + [0, 100]  # [time, envs]
    with Writer(server.address, buffer=buffer, envs=2) as writer:
        writer.extend({"n": numbers[:5]}, last=numbers[:5] == 102)
        writer.add({"n": numbers[5]}, last=np.array([1.0, 0.0]))
        writer.extend({"n": numbers[6:6]})
        writer.extend({"n": numbers[6:]})
    with Reader(server.address, buffer=buffer, batch_size=24) as reader:
        batch = reader.sample()
    assert batch.data["n"].tolist() == numbers.T.ravel().tolist()
    assert batch.data["n"][batch.last].tolist() == [5, 102]


@pytest.mark.parametrize(
    ("row", "last", "message"),
    [
        ({"a": np.int8(1)}, False, "b is missing"),
        ({"a": np.int8(1), "c": np.zeros(2)}, False, "c is new, and b is missing"),
        ({"a": {"x": 1}, "b": np.zeros(2)}, False, "a/x is new"),
        ({"a": 300, "b": np.zeros(2)}, False, "a is 300, which does not fit the int8"),
        ({"a": 0.5, "b": np.zeros(2)}, False, "a holds float64, but the first row had int8"),
        ({"a": 1, "b": np.zeros(3)}, False, r"b has shape \(3,\), but it must have \(2,\)"),
        ({"a": "text", "b": np.zeros(2)}, False, "a holds <U4"),
        ({"a": 1, "b": np.zeros(2)}, [True, False], r"last has shape \(2,\)"),
        ({"a": 1, "b": np.zeros(2)}, 0.5, "last must be true or false"),
    ],
)
def test_a_row_that_does_not_fit_is_refused_by_name_and_the_writer_goes_on(
    server, row, last, message
):
    buffer = server.new()
    with Writer(server.address, buffer=buffer) as writer:
        writer.add({"a": np.int8(1), "b": np.zeros(2)})
        with pytest.raises(ValueError, match=message):
            writer.add(row, last)
        writer.add({"b": np.ones(2, np.float32), "a": 2})
    assert length(server.address, buffer) == 2


def test_a_first_row_that_cannot_be_stored_does_not_set_the_layout(server):
    buffer = server.new()
    with Writer(server.address, buffer=buffer, envs=2) as writer:
        for row, message in [
            ({}, "no array or number"),
            ({"n": np.zeros(3)}, r"n has shape \(3,\), but with envs=2"),
            ({"n": [1, 2]}, "give it to np.asarray"),
            ({(1, 2): np.zeros(2)}, "Use strings or integers as keys"),
            ({"n": np.zeros(2, complex)}, "n holds complex128"),
            ({"info": object()}, "info holds object"),
        ]:
            with pytest.raises(ValueError, match=message):
                writer.add(row)
        with pytest.raises(ValueError, match="not a list of rows"):
            writer.extend([{"n": np.zeros((4, 2))}] * 3)
        with pytest.raises(ValueError, match="first axis for time"):
            writer.extend({"n": 1})
        with pytest.raises(ValueError, match=r"m has shape \(4, 2\), but it must have \(3, 2\)"):
            writer.extend({"n": np.zeros((3, 2)), "m": np.zeros((4, 2))})
        writer.add({"n": np.array([1, 2])})
    assert sampled(server.address, buffer) == {1, 2}


def test_a_later_writer_takes_the_buffers_dtypes_and_is_refused_other_fields_at_once(server):
    buffer = server.new()
    with Writer(server.address, buffer=buffer) as first:
        first.add({"n": np.float32(1), "m": np.int8(0)})
    with Writer(server.address, buffer=buffer) as second:
        with pytest.raises(ValueError, match="m is absent here, but int8 of shape"):
            second.add({"n": 2.0})
        with pytest.raises(ValueError, match=r"m is float32 of shape \(1,\) here, but int8"):
            second.add({"m": np.zeros(1, np.float32), "n": 2.0})
        second.add({"m": 0, "n": 2.0})
    assert sampled(server.address, buffer) == {1.0, 2.0}
    with Buffer(server.address, name=buffer) as handle:
        assert handle.stats()["fields"]["n"] == {"dtype": "float32", "shape": ()}


def test_rows_arrive_without_a_flush(server):
    buffer = server.new()
    with Writer(server.address, buffer=buffer, flush_interval="auto") as writer:
        writer.add({"n": 1})
        assert until(lambda: length(server.address, buffer), "the row") == 1


@pytest.mark.parametrize(
    ("make", "arguments"),
    [
        (Writer, {"envs": 0}),
        (Writer, {"flush_interval": "fast"}),
        (Writer, {"timeout_seconds": -1}),
        (Writer, {"buffer": None}),
        (Reader, {"batch_size": 1.5}),
        (Reader, {"batch_size": 1, "episodes": "between"}),
        (Reader, {"batch_size": 1, "seed": -1}),
        (Reader, {"batch_size": 1, "stride": 0}),
        (Buffer, {"name": "a/b"}),
    ],
)
def test_a_bad_argument_is_named(server, make, arguments):
    with pytest.raises(ValueError, match=f"^{list(arguments)[-1]} must be"):
        make(server.address, **arguments)


def test_closed_objects_say_so(server):
    buffer = server.new()
    write(server.address, buffer, range(10))
    with (
        Writer(server.address, buffer=buffer) as writer,
        Reader(server.address, buffer=buffer, batch_size=1) as reader,
        Buffer(server.address, name=buffer) as handle,
    ):
        reader.sample()
    for call in (lambda: writer.add({"n": 1}), reader.sample, handle.clear):
        with pytest.raises(ValueError, match="has been closed"):
            call()
    assert list(reader) == []


def test_the_client_imports_no_framework_and_nothing_else_of_sluice():
    program = "import sys; from sluice_client import *; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    packages = {module.partition(".")[0] for module in modules}
    assert {"numpy", "grpc"} <= packages
    others = ["tensorflow", "reverb", "torch", "jax", "gymnasium", "tree", "sluice", "sluice_core"]
    assert packages.isdisjoint(others)
