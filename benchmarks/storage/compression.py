"""Measures how much frames of Ms. Pac-Man shrink on the wire, on disk and in memory."""

import tempfile
from pathlib import Path

import numpy as np

from sluice_client import Writer
from sluice_client.network.connection import Connection
from sluice_core.config import loader
from sluice_core.envs import environments
from sluice_core.runs import run_folder

from .. import harness
from ..results import Results
from ..tables import Column, Table

_FRAMES = 64_000
_BUFFERS = {"in_memory": {}, "on_disk": {"storage": "disk"}}
_CASES = ((1, 100), (16, 100), (16, 4), (1, 16), (1, 4))  # Environments, and calls in a flush.
_PLACES = (
    "on the wire, and in the journal",
    "a buffer on disk",
    "a named buffer in memory",
    "`training_table` in memory",
)


def measure() -> Results:
    """The raw bytes of the frames, divided by all the bytes that hold their rows."""
    frames = play_pacman(_FRAMES)
    columns = [Column(place, digits=1, axis="times smaller than the frames") for place in _PLACES]
    rows = {f"{envs} x {calls}": _ratios(frames, envs, calls) for envs, calls in _CASES}
    return Results(tables=[Table("environments x calls in a flush", columns, rows)])


def play_pacman(count: int) -> np.ndarray:
    """Successive frames of 84x84 under random actions."""
    frames = np.empty((count, 84, 84), np.uint8)
    with environments.make(loader.load("dqn_pacman").env) as env:
        env.action_space.seed(0)
        env.reset(seed=0)
        for number in range(count):
            observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
            frames[number] = np.reshape(observation, (-1, 84, 84))[-1]  # The newest of a stack.
            if terminated or truncated:
                env.reset()
    return frames


def _ratios(frames: np.ndarray, envs: int, flush_interval: int) -> list[list[float]]:
    """A journal holds the messages as they were sent, so its size is that on the wire."""
    calls = frames.reshape(envs, -1, *frames.shape[1:]).swapaxes(0, 1)
    buffers = {name: {"capacity_steps": _FRAMES, **rest} for name, rest in _BUFFERS.items()}
    config = {"replay": {"capacity_steps": _FRAMES, "buffers": buffers}}
    table_bytes = {}
    with tempfile.TemporaryDirectory() as folder:
        run_dir = Path(folder)
        with harness.server(config, run_dir) as server:
            for name in (*buffers, "training_table"):
                _write(server.address, name, calls, flush_interval)
                with Connection(server.address, name) as connection:
                    table_bytes[name] = harness.server_state(connection).table_bytes[name]
        sizes = [
            *(harness.bytes_under(run_folder.of_buffer(run_dir, name)) for name in buffers),
            table_bytes["in_memory"],
            table_bytes["training_table"],
        ]
    return [[frames.nbytes / size] for size in sizes]


def _write(address: str, buffer: str, calls: np.ndarray, flush_interval: int) -> None:
    envs = calls.shape[1]
    rng = np.random.default_rng(0)
    with Writer(address, buffer=buffer, envs=envs, flush_interval=flush_interval) as writer:
        for frames in calls:
            actions = rng.integers(9, size=envs)
            writer.add({"frame": frames, "action": actions, "reward": np.zeros(envs, np.float32)})
