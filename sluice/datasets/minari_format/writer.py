"""Writes batches of steps as a Minari dataset, in HDF5 and with exact images."""

import contextlib
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import minari
import numpy as np
from gymnasium import spaces
from minari.dataset.minari_dataset import DATASET_ID_RE
from minari.dataset.minari_storage import MinariStorage, is_image_space
from PIL import Image

from sluice_client.adapters.gymnasium.keys import stored_keys
from sluice_client.wire.layout import path_name

from ..progress import Progress
from ..run_spaces import Spaces
from ..steps import NEXT_PREFIX, Steps, ends_episode, is_info, is_observation
from .names import EPISODES_FILE, hdf5_name, local_root, minari_name

_EPISODE_ATTRIBUTES = ("unfinished", "start_missing")  # They are metadata here, and not arrays.
_PICTURE_CHANNELS = ((), (2,), (3,), (4,))  # The shapes that a picture's pixel can have.


class _Destination(NamedTuple):
    """Where the values of a space go in an episode's HDF5 group."""

    path: str
    is_image: bool = False  # Minari takes the array for images.
    is_empty: bool = False  # It is a `Dict` or `Tuple` with no parts, and so no array.


def write(
    staged: Path, final: Path, batches: Iterable[Steps], run_spaces: Spaces, written: Progress
) -> None:
    """Writes the steps as a new dataset. Raises `Interrupted` if the user asks to stop.

    Args:
        staged: The folder to create and write in.
        final: Where the caller will move that folder. The dataset's id comes from this path.
        batches: The steps, in which every episode has an end.
        run_spaces: The spaces for the dataset to declare.
        written: Counts the steps and episodes.
    """
    destinations: dict[str, _Destination] = {}
    staged.mkdir()
    storage = MinariStorage.new(
        staged / "data",
        _declare_space(run_spaces.observation, "observations", "observations", destinations),
        _declare_space(run_spaces.action, "actions", "actions", destinations),
    )
    # Through a Python file, since HDF5's own driver cannot close a file on a full disk.
    with (staged / "data" / EPISODES_FILE).open("w+b") as raw, h5py.File(raw, "w") as file:
        episodes = _write_episodes(file, written.follow(_split_at_ends(batches)), destinations)
    env_spec = run_spaces.env_spec()
    metadata = {
        "dataset_id": _dataset_id(final),
        "minari_version": minari.__version__,
        "total_episodes": episodes,
        "total_steps": written.steps,
        "dataset_size": storage.get_size(),
    }
    if env_spec:
        metadata["env_spec"] = env_spec
    storage.update_metadata(metadata)


def _declare_space(space: Any, name: str, path: str, destinations: dict[str, _Destination]) -> Any:
    """Returns the space in a form that Minari can read, and adds its arrays to `destinations`.

    The space's values are called `name` in a batch of steps, and go to `path` in an episode.
    """
    if isinstance(space, spaces.Dict | spaces.Tuple) and not space.spaces:
        destinations[name] = _Destination(path, is_empty=True)
        return space
    if isinstance(space, spaces.Dict):
        parts = {}
        for key, stored_key in stored_keys(space.spaces).items():
            part_name = f"{name}/{path_name([stored_key])}"
            part_key = hdf5_name(stored_key)
            part_path = f"{path}/{part_key}"
            parts[part_key] = _declare_space(space[key], part_name, part_path, destinations)
        return spaces.Dict(parts)
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(
            _declare_space(part, f"{name}/{index}", f"{path}/_index_{index}", destinations)
            for index, part in enumerate(space)
        )
    if is_image_space(space) and space.shape[2:] not in _PICTURE_CHANNELS:
        # No picture has this shape, and Minari would decode any such uint8 space as one.
        space = spaces.Box(0, 255, space.shape, np.int16)
    destinations[name] = _Destination(path, is_image_space(space))
    return space


def _split_at_ends(batches: Iterable[Steps]) -> Iterator[Steps]:
    """Splits the batches so that each holds steps of only one episode."""
    for steps in batches:
        later_starts = np.flatnonzero(ends_episode(steps)[:-1]) + 1
        start = 0
        for end in [*later_starts, None]:
            yield {name: array[start:end] for name, array in steps.items()}
            start = end


def _write_episodes(
    file: h5py.File, parts: Iterable[Steps], destinations: dict[str, _Destination]
) -> int:
    """Writes a group for each episode, which may come in several parts. Returns their number."""
    empty_groups = [place.path for place in destinations.values() if place.is_empty]
    episodes = 0
    group = None
    for steps in parts:
        is_first_part = group is None
        is_last_part = ends_episode(steps)[-1]
        if group is None:
            group = file.create_group(f"episode_{episodes}")
            group.attrs.update(id=episodes, start_missing=steps["start_missing"][0])
            for path in ("infos", *empty_groups):
                group.create_group(path)
        for name, array in _episode_arrays(steps, is_first_part):
            destination = destinations.get(name) or _Destination(minari_name(name))
            values = _encode_images(array) if destination.is_image else array
            _append(group, destination.path, values, is_first_part, is_last_part)
        if is_last_part:
            length = len(group["rewards"])
            group.attrs.update(total_steps=length, unfinished=steps["unfinished"][-1])
            group = None
            episodes += 1
    return episodes


def _episode_arrays(steps: Steps, is_first_part: bool) -> Iterator[tuple[str, np.ndarray]]:
    """Yields each array's name and values. Observations and infos also have one for the reset."""
    reset = slice(1 if is_first_part else 0)
    for name, array in steps.items():
        if is_observation(name):
            yield name, np.concatenate([array[reset], steps[NEXT_PREFIX + name]])
        elif is_info(name):
            yield name, np.concatenate([np.zeros_like(array[reset]), array])
        elif not name.startswith(NEXT_PREFIX) and name not in _EPISODE_ATTRIBUTES:
            yield name, array


def _encode_images(frames: np.ndarray) -> np.ndarray:
    """Encodes each frame as PNG, which is lossless, and which Minari opens just as it does JPEG."""
    encoded = np.empty(len(frames), h5py.vlen_dtype(np.uint8))
    for index, frame in enumerate(frames):
        buffer = io.BytesIO()
        Image.fromarray(frame).save(buffer, "PNG", compress_level=1)
        encoded[index] = np.frombuffer(buffer.getvalue(), np.uint8)
    return encoded


def _append(
    group: h5py.Group, path: str, array: np.ndarray, is_first_part: bool, is_last_part: bool
) -> None:
    """Adds entries to one of an episode's arrays, which the episode's first part creates."""
    if is_first_part and is_last_part and array.dtype != object:  # The usual case, in fewer calls.
        group[path] = array
        return
    if is_first_part:
        # To h5py, an axis of None has no limit.
        growing_shape = (None, *(size or None for size in array.shape[1:]))
        max_shape = None if is_last_part else growing_shape
        dataset = group.create_dataset(path, array.shape, array.dtype, maxshape=max_shape)
    else:
        dataset = group[path]
        dataset.resize(len(dataset) + len(array), axis=0)
    if array.size:  # Assignment would take encoded images of one length for a matrix.
        dataset.write_direct(np.ascontiguousarray(array), dest_sel=np.s_[-len(array) :])


def _dataset_id(folder: Path) -> str:
    """The folder's path under Minari's root if that is a valid id, or else an id from its name."""
    with contextlib.suppress(ValueError):  # The folder is not under that root.
        name = str(folder.resolve().relative_to(local_root().resolve()))
        match = DATASET_ID_RE.fullmatch(name)
        if match and match["version"]:
            return name
    name = re.sub(r"[^-\w]", "_", folder.name)
    return name if re.fullmatch(r".+-v\d+", name) else f"{name}-v0"
