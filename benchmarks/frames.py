"""Frames of 144x108 through Sluice, and the same bytes through a bare gRPC stream."""

import collections
import itertools
import time
from collections.abc import Iterator

import grpc
import numpy as np
from tf_agents.trajectories import StepType, Trajectory

from replay_server.backend.listener import reserved_port
from sluice import BlockObserver, SequenceStream
from sluice_core.config.env import EnvConfig, ResizeConfig
from sluice_core.envs import environments

from . import harness
from .peers import bare_grpc

_SHAPE = (108, 144, 3)
_COUNT = 1024
_FRAMES_IN_MESSAGE = 16
_BATCH_SIZE = 32


def noise() -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (_COUNT, *_SHAPE), np.uint8)


def breakout() -> np.ndarray:
    """Under random actions."""
    frames, size = [], ResizeConfig(width=144, height=108)
    with environments.make(EnvConfig(id="ALE/Breakout-v5", resize=size)) as env:
        env.action_space.seed(0)
        env.reset(seed=0)
        while len(frames) < _COUNT:
            frame, _, terminated, truncated, _ = env.step(env.action_space.sample())
            frames.append(frame)
            if terminated or truncated:
                env.reset()
    return np.stack(frames).reshape(_COUNT, *_SHAPE)


def write(address: str, frames: np.ndarray, seconds: float) -> float:
    """Bytes a second, until every frame can be sampled."""
    middle, zero = np.int32(StepType.MID), np.float32(0)
    steps = [Trajectory(middle, frame, np.int64(0), (), middle, zero, zero) for frame in frames]
    with BlockObserver(address) as observer:
        count, began = 0, time.perf_counter()
        for step in _for(seconds, steps):
            observer(step)
            count += 1
        observer.flush()
        return count * frames[0].nbytes / (time.perf_counter() - began)


def sample(address: str, seconds: float) -> float:
    """Bytes of single frames a second, so that no byte is counted twice."""
    with SequenceStream(address, sequence_length=1, batch_size=_BATCH_SIZE) as stream:
        batches = stream.as_numpy()
        return _BATCH_SIZE * np.prod(_SHAPE) / harness.seconds_each(lambda: next(batches), seconds)


def bare(port: int, frames: np.ndarray, seconds: float) -> tuple[float, float]:
    """Bytes a second to the server, and from it."""
    messages = [part.tobytes() for part in frames.reshape(-1, _FRAMES_IN_MESSAGE, *_SHAPE)]
    with grpc.insecure_channel(f"127.0.0.1:{port}", bare_grpc.OPTIONS) as channel:
        grpc.channel_ready_future(channel).result(30)
        began = time.perf_counter()
        taken = int(channel.stream_unary("/bare/take")(_for(seconds, messages), 60))
        up = taken / (time.perf_counter() - began)
        given = channel.unary_stream("/bare/give")(messages[0], 60)
        return up, len(messages[0]) / harness.seconds_each(lambda: next(given), seconds)


def _for(seconds: float, values: list) -> Iterator:
    end = time.perf_counter() + seconds
    return itertools.takewhile(lambda _: time.perf_counter() < end, itertools.cycle(values))


def compare(rounds: int, seconds: float) -> list[harness.Comparison]:
    found = []
    for name, frames in (("Breakout", breakout()), ("noise", noise())):
        rates = collections.defaultdict(list)
        config = {"replay": {"capacity_steps": 20_000, "sequence_length": 1}}
        with (
            harness.server(config) as (address, _),
            reserved_port() as port,
            harness.process(bare_grpc.__file__, str(port)),
        ):
            write(address, frames, 2 * seconds)  # Until the table is full, it takes fresh memory.
            for _ in range(rounds):
                measured = write(address, frames, seconds), sample(address, seconds)
                for place, rate in enumerate((*measured, *bare(port, frames, seconds))):
                    rates[place].append(rate / 1e6)
        for place, verb in enumerate(("Writing", "Sampling")):
            work, peer = f"{verb} frames of {name}, MB/s", "a bare gRPC stream"
            found.append(harness.Comparison(work, peer, rates[place], rates[place + 2], 0.5))
    return found
