"""Opens a dataset of any format, and reads all of it once to check it before it is sent."""

import logging
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sluice_client.adapters.gymnasium.row_layout import row_layout
from sluice_client.errors import ConfigError
from sluice_client.wire.blocks import KIND
from sluice_client.wire.layout import Layout, RowKind
from sluice_core.config.env import EnvConfig
from sluice_core.envs import environments
from sluice_core.envs.task import Task, read_spaces

from . import columns, numpy_format, steps_to_rows, upload
from .columns import Column
from .message_rows import MessageRows
from .progress import Progress
from .steps import Steps

_log = logging.getLogger("sluice")


class Dataset(NamedTuple):
    """A dataset that has been opened, as the rows that it gives replay."""

    name: str
    layout: Layout
    read: Callable[[], Iterator[MessageRows]]  # Each call reads the dataset anew.


def open_dataset(name: str, source: Task | EnvConfig | None) -> Dataset:
    """Opens a dataset. Raises `ConfigError` if it is missing, or lacks an array that it needs.

    Args:
        name: An .npz or HDF5 file, a Minari dataset's folder, or a local Minari id.
        source: Whose rows a dataset of transitions is to become: those of a task's actors, or of a
            recorder on this environment. A file of a `Writer`'s rows needs none.
    """
    path = Path(os.path.expanduser(name))
    if numpy_format.holds_rows(path):
        reader = numpy_format.RowReader(path)
        return Dataset(name, reader.layout, reader.__iter__)
    path = _locate(name, path)
    if source is None:
        raise ConfigError(
            f"{name} is not a readable export of a Writer's rows, and a dataset of transitions "
            "needs its environment. Give --config, or --set env.id=ID."
        )
    if isinstance(source, Task):
        env = source.env
        layout = source.layout
        wanted = columns.of_task(source)
    else:
        env = source
        spaces = read_spaces(env)
        layout = row_layout(spaces.observations, spaces.actions)
        wanted = columns.of_layout(layout, [*spaces.observations, *spaces.actions])
    batches = open_steps(path, wanted, env)
    return Dataset(name, layout, lambda: steps_to_rows.message_rows(batches, layout))


def check(dataset: Dataset, stop: threading.Event) -> upload.Plan:
    """Reads a whole dataset once. Raises a `SluiceError` if it is empty, or has a bad value."""
    plan = upload.plan(dataset.read(), dataset.layout, Progress("Checked", stop))
    if not plan.steps:
        raise ConfigError(f"{dataset.name} holds no whole step. Give a dataset with some.")
    return plan


def check_episodes(dataset: Dataset, most_steps: int, stop: threading.Event) -> None:
    """Reads a dataset of transitions once more, to see how much of it hindsight can draw.

    That is the episodes that end within `most_steps`. It warns if there are other steps, and
    raises `ConfigError` if there are only others.
    """
    seen = Progress("Checked the episodes of", stop)
    usable_steps = 0
    latest_reset = 0
    for part in dataset.read():
        seen.add(part.steps)
        is_reset = part.rows[KIND] == RowKind.RESET.value
        resets = np.append(latest_reset, part.first_row + np.flatnonzero(is_reset))
        ends = part.first_row + np.flatnonzero(part.rows["terminated"] | part.rows["truncated"])
        lengths = ends - resets[np.searchsorted(resets, ends, side="right") - 1]
        usable_steps += lengths[lengths <= most_steps].sum()
        latest_reset = resets[-1]
    if usable_steps == seen.steps:
        return
    problem = (
        f"replay.hindsight draws only from episodes that end within {most_steps} steps, which "
        f"leaves out {seen.steps - usable_steps:,} of the {seen.steps:,} steps of {dataset.name}. "
        "Mark each episode's last step in `terminals` or `timeouts`, or raise env.max_episode_steps"
    )
    if seen.steps and not usable_steps:
        raise ConfigError(f"{problem}.")
    _log.warning("%s.", problem)


def _locate(name: str, path: Path) -> Path:
    """Returns the dataset's file, or its folder if it is Minari's."""
    if path.name == "main_data.hdf5" and (path.parent / "metadata.json").is_file():
        return path.parent  # It is the file inside a Minari dataset.
    if path.is_file() or path.is_dir():
        return path
    if path.suffix in (".npz", *numpy_format.HDF5_SUFFIXES) or path.is_absolute():
        raise ConfigError(f"{path} does not exist. Check --dataset.")
    from . import minari_format  # It needs Minari, which is an optional extra.

    path = minari_format.local_root() / name
    if not path.is_dir():
        raise ConfigError(
            f"Neither {name} nor {path} exists. Check --dataset. "
            "Sluice downloads nothing: `minari download` fetches a published dataset."
        )
    return path


def open_steps(path: Path, wanted: list[Column], env: EnvConfig) -> Iterable[Steps]:
    """Opens a file or a Minari folder of transitions. Each pass over the result reads it anew."""
    if path.is_file():
        # D4RL's older files have no timeouts, and its own loader counts steps up to the limit.
        time_limit = _time_limit(env) if numpy_format.is_hdf5(path) else None
        return numpy_format.Reader(path, wanted, time_limit)
    from . import minari_format

    return minari_format.Reader(path, wanted)


def _time_limit(config: EnvConfig) -> int | None:
    """The steps at which the environment's episodes are truncated, or None if that is not known."""
    if config.wrappers:  # One of them may repeat actions.
        return None
    with environments.make(config) as env:
        limit = env.spec.max_episode_steps if env.spec else None
    return math.ceil(limit / config.action_repeat) if limit else None
