"""Samples frames from TorchRL's memory-mapped storage, for as long as each line of input asks."""

import json
import os
import sys
from pathlib import Path

import torch
from tensordict import TensorDict
from torchrl.data import LazyMemmapStorage, ReplayBuffer

from ..timing import seconds_per_call

_FRAMES_PER_EXTEND = 2048


def main(folder: Path, frames: int, batch_size: int) -> None:
    """Fills a buffer with noise, and answers each line, such as "cold 3", with frames a second."""
    torch.set_num_threads(2)
    buffer = ReplayBuffer(storage=LazyMemmapStorage(frames, scratch_dir=folder))
    noise = torch.randint(0, 256, (_FRAMES_PER_EXTEND, 84, 84), dtype=torch.uint8)
    for written in range(0, frames, len(noise)):
        part = noise[: frames - written]
        buffer.extend(TensorDict({"frame": part}, batch_size=[len(part)]))
    os.sync()
    input()
    print("{}", flush=True)
    for line in sys.stdin:
        cache, seconds = line.split()
        if cache == "cold":
            _drop_from_page_cache(folder)
        batch_seconds = seconds_per_call(lambda: buffer.sample(batch_size), float(seconds))
        print(json.dumps({"per_second": batch_size / batch_seconds}), flush=True)


def _drop_from_page_cache(folder: Path) -> None:
    """Pages that are mapped stay, but under a memory cap those are a small part."""
    for path in folder.rglob("*.memmap"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
