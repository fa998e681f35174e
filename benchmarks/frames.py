"""Times frames of 144x108 through Sluice, beside the same bytes through a bare gRPC stream."""

import collections
import itertools
import math
import time
from collections.abc import Iterator
from typing import TypeVar

import grpc
import numpy as np
from tf_agents.trajectories import StepType, Trajectory

from replay_server.backend.listener import reserved_port
from sluice import BlockObserver, SequenceStream
from sluice_core.config.env import EnvConfig, ResizeConfig
from sluice_core.envs import environments

from . import harness
from .peers import bare_grpc
from .results import Results
from .tables import Comparison
from .timing import seconds_per_call

_Value = TypeVar("_Value")

_FRAME_SHAPE = (108, 144, 3)
_FRAME_COUNT = 1024
_FRAMES_IN_BARE_MESSAGE = 16
_BATCH_SIZE = 32
_REPLAY = {"capacity_steps": 20_000, "sequence_length": 1}


def compare(rounds: int, seconds: float) -> Results:
    """The megabytes a second of writing and of sampling, for frames that compress and for noise."""
    comparisons = []
    breakout = _breakout_frames()
    cases = [
        ("Breakout", breakout, _REPLAY),
        ("Breakout, with `reverb_readable: false`", breakout, _REPLAY | {"reverb_readable": False}),
        ("noise", _noise_frames(), _REPLAY),
    ]
    for name, frames, replay in cases:
        ours = collections.defaultdict(list)
        bare = collections.defaultdict(list)
        with (
            harness.server({"replay": replay}) as server,
            reserved_port() as bare_port,
            harness.process(bare_grpc.__file__, str(bare_port)),
        ):
            # Until the table is full, it takes fresh memory, which is slower.
            _write_rate(server.address, frames, 2 * seconds)
            for _ in range(rounds):
                ours["Writing"].append(_write_rate(server.address, frames, seconds) / 1e6)
                ours["Sampling"].append(_sample_rate(server.address, seconds) / 1e6)
                to_server, from_server = _bare_rates(bare_port, frames, seconds)
                bare["Writing"].append(to_server / 1e6)
                bare["Sampling"].append(from_server / 1e6)
        for verb in ("Writing", "Sampling"):
            work = f"{verb} frames of {name}, MB/s"
            comparisons.append(Comparison(work, "a bare gRPC stream", ours[verb], bare[verb]))
    return Results(comparisons)


def _noise_frames() -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (_FRAME_COUNT, *_FRAME_SHAPE), np.uint8)


def _breakout_frames() -> np.ndarray:
    """Successive frames of Breakout under random actions."""
    height, width, _ = _FRAME_SHAPE
    config = EnvConfig(id="ALE/Breakout-v5", resize=ResizeConfig(width=width, height=height))
    frames: list[np.ndarray] = []
    with environments.make(config) as env:
        env.action_space.seed(0)
        env.reset(seed=0)
        while len(frames) < _FRAME_COUNT:
            frame, _reward, terminated, truncated, _info = env.step(env.action_space.sample())
            frames.append(frame)
            if terminated or truncated:
                env.reset()
    return np.stack(frames).reshape(_FRAME_COUNT, *_FRAME_SHAPE)


def _write_rate(address: str, frames: np.ndarray, seconds: float) -> float:
    """Bytes a second, timed until every frame can be sampled."""
    middle = np.int32(StepType.MID)
    zero = np.float32(0)
    steps = [Trajectory(middle, frame, np.int64(0), (), middle, zero, zero) for frame in frames]
    with BlockObserver(address) as observer:
        count = 0
        began = time.perf_counter()
        for step in _cycle_for(seconds, steps):
            observer(step)
            count += 1
        observer.flush()
        return count * frames[0].nbytes / (time.perf_counter() - began)


def _sample_rate(address: str, seconds: float) -> float:
    """Bytes a second. The sequences are single frames, so that no byte is counted twice."""
    batch_bytes = _BATCH_SIZE * math.prod(_FRAME_SHAPE)
    with SequenceStream(address, sequence_length=1, batch_size=_BATCH_SIZE) as stream:
        batches = stream.as_numpy()
        return batch_bytes / seconds_per_call(lambda: next(batches), seconds)


def _bare_rates(port: int, frames: np.ndarray, seconds: float) -> tuple[float, float]:
    """Bytes a second to the bare gRPC server, and from it."""
    groups = frames.reshape(-1, _FRAMES_IN_BARE_MESSAGE, *_FRAME_SHAPE)
    messages = [group.tobytes() for group in groups]
    with grpc.insecure_channel(f"127.0.0.1:{port}", bare_grpc.OPTIONS) as channel:
        grpc.channel_ready_future(channel).result(timeout=30)
        began = time.perf_counter()
        reply = channel.stream_unary("/bare/take")(_cycle_for(seconds, messages), timeout=60)
        to_server = int(reply) / (time.perf_counter() - began)
        given = channel.unary_stream("/bare/give")(messages[0], timeout=60)
        from_server = len(messages[0]) / seconds_per_call(lambda: next(given), seconds)
        return to_server, from_server


def _cycle_for(seconds: float, values: list[_Value]) -> Iterator[_Value]:
    end = time.perf_counter() + seconds
    return itertools.takewhile(lambda _: time.perf_counter() < end, itertools.cycle(values))
