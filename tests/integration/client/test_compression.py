"""Frames come back as they were written, and take a small part of their size on the way."""

import numpy as np
import pytest

from sluice_client import Reader, Writer
from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_core.config import loader
from sluice_core.envs import environments
from sluice_core.runs import run_folder, storage
from tests.support.servers import server_in_this_process

FRAMES = 2048
BUFFERS = {"in_memory": {}, "on_disk": {"storage": "disk"}, "queue": {"queue": True}}


@pytest.fixture(scope="module")
def pacman():
    frames = []
    with environments.make(loader.load("dqn_pacman").env) as env:
        env.action_space.seed(0)
        env.reset(seed=0)
        while len(frames) < FRAMES:
            observation, _, terminated, _, _ = env.step(env.action_space.sample())
            frames.append(np.reshape(observation, (-1, 84, 84))[-1])
            if terminated:
                env.reset()
    return np.array(frames)


def serving(run_dir, **replay):
    buffers = {name: {"capacity_steps": FRAMES, **rest} for name, rest in BUFFERS.items()}
    replay |= {"capacity_steps": FRAMES, "buffers": buffers}
    return server_in_this_process({"replay": replay}, run_dir=run_dir)


def write(address, buffer, frames, envs=1):
    numbers = np.arange(FRAMES).reshape(envs, -1).T
    with Writer(address, buffer=buffer, envs=envs) as writer:
        writer.extend({"n": numbers, "frame": frames[numbers]})


def assert_reads(address, buffer, frames):
    with Reader(address, buffer=buffer, batch_size=500, sequence_length=2) as reader:
        data = reader.sample().data
    assert (data["frame"] == frames[data["n"]]).all()


def table_bytes(address, buffer):
    with Connection(address, buffer) as connection:
        return control.read_server(connection).table_bytes[buffer]


@pytest.mark.parametrize("envs", [1, 16])
def test_pacman_takes_a_thirtieth_of_its_size_in_the_journal_on_disk_and_in_memory(
    pacman, run_dir, envs
):
    with serving(run_dir, reverb_readable=False) as server:
        for buffer in (*BUFFERS, "training_table"):
            write(server.address, buffer, pacman, envs)
            assert table_bytes(server.address, buffer) <= pacman.nbytes / 30
            journal = run_folder.of_buffer(run_dir, buffer) / "journal"
            assert storage.folder_bytes(journal) <= pacman.nbytes / 30
            assert_reads(server.address, buffer, pacman)


@pytest.mark.parametrize("storage", ["memory", "disk"])
def test_frames_that_shrink_only_at_times_come_back_the_same_after_a_restart(
    pacman, run_dir, storage
):
    frames = pacman.copy()
    frames[300:1000] = np.random.default_rng(0).integers(0, 256, (700, 84, 84), np.uint8)
    buffers = ("in_memory", "on_disk", "training_table")
    with serving(run_dir, storage=storage) as server:
        for buffer in buffers:
            write(server.address, buffer, frames)
        assert table_bytes(server.address, "in_memory") < 0.6 * frames.nbytes
    with serving(run_dir, storage=storage) as server:
        for buffer in buffers:
            assert_reads(server.address, buffer, frames)
