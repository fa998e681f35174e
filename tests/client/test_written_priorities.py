"""The priorities that a `Writer` is given, as they reach the server's journal."""

import sys

import numpy as np
import pytest

from sluice_client import Buffer, Writer
from sluice_client.writing.row_priorities import row_priorities
from tests.support.server_command import Server

PRIORITIZED = {"capacity_steps": 1000, "prioritized": True}


@pytest.fixture(scope="module")
def run_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("run")


@pytest.fixture(scope="module")
def server(run_dir):
    buffers = dict.fromkeys(["single", "batched", "refused"], PRIORITIZED)
    with Server(run_dir, uniform={"capacity_steps": 1000}, **buffers) as started:
        yield started


def saved_priorities(run_dir, buffer):
    """Each journaled row's priority, or -1 if it has none, as [calls][envs]."""
    if sys.version_info < (3, 11):  # noqa: UP036 - These tests also run on the client's 3.10.
        pytest.skip("reading a journal needs the server's Python")
    journal = pytest.importorskip("sluice.datasets.journal", reason="it needs all of Sluice")
    saved = []
    for message in journal.read_messages(run_dir / "replay" / "buffers" / buffer / "journal"):
        none = np.full(message.kinds.shape, np.nan)
        given = none if message.priorities is None else message.priorities
        saved += np.nan_to_num(given, nan=-1).tolist()
    return saved


def test_each_row_is_journaled_with_its_own_priority_or_with_none(server, run_dir):
    with Writer(server.address, buffer="single", flush_interval=2) as writer:
        writer.add({"x": 0.0}, priority=2)
        writer.add({"x": 1.0})
        writer.extend({"x": np.zeros(2)})
        writer.extend({"x": np.zeros(2)}, priority=[0, 0.5])
        writer.extend({"x": np.zeros(2)}, priority=7)
    assert saved_priorities(run_dir, "single") == [[2], [-1], [-1], [-1], [0], [0.5], [7], [7]]


def test_each_environment_has_its_own_priority_through_an_extend_of_many_messages(server, run_dir):
    many = np.arange(40.0).reshape(20, 2)
    reused = np.float32([1, 2])
    with Writer(server.address, buffer="batched", envs=2) as writer:
        writer.add(np.zeros((2, 30_000)), priority=reused)
        reused[:] = 9
        writer.add(np.zeros((2, 30_000)), priority=3)
        writer.extend(np.zeros((20, 2, 30_000)), priority=many)
    assert saved_priorities(run_dir, "batched") == [[1, 2], [3, 3], *many.tolist()]


def test_a_call_with_a_bad_priority_takes_no_row_and_sets_no_layout(server):
    with Writer(server.address, buffer="refused") as writer:
        with pytest.raises(ValueError, match="took no row"):
            writer.add({"other": 0.0}, priority=-1)
        writer.add({"x": 0.0}, priority=1)
        with pytest.raises(ValueError, match="took no row"):
            writer.extend({"x": np.zeros(2)}, priority=[1, np.nan])
    with Buffer(server.address, name="refused") as buffer:
        assert len(buffer) == 1


@pytest.mark.parametrize(
    ("buffer", "key"),
    [("uniform", "replay.buffers.uniform.prioritized"), ("training_table", "replay.prioritized")],
)
def test_a_priority_for_a_uniform_buffer_names_the_config_key(server, buffer, key):
    with Writer(server.address, buffer=buffer) as writer, pytest.raises(ValueError, match=key):
        writer.add({"x": 0.0}, priority=1)


@pytest.mark.parametrize(
    ("priority", "shape", "problem"),
    [
        (np.nan, (), "one is nan"),
        (-1e-60, (), "one is -1e-60"),
        (1.0001e30, (2,), "from 0 to"),
        (np.float16([1, np.inf]), (2,), "one is inf"),
        ([1, 2], (), "must be a single number"),
        ([1, 2], (2, 2), r"or have shape \(2, 2\)"),
        ("high", (), "priority holds"),
    ],
)
def test_a_bad_priority_is_refused_with_the_reason(priority, shape, problem):
    with pytest.raises(ValueError, match=problem):
        row_priorities(priority, shape)
