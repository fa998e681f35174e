"""Datasets in Minari's format. Nothing here contacts Minari's remote.

HDF5 episodes go through h5py. Minari's own writer turns uint8 arrays into lossy JPEG, and its
reader does not decode all that it encodes.
"""

import contextlib
import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from sluice_client.errors import ConfigError
from sluice_client.wire.layout import path_name

from .columns import Column
from .progress import Progress
from .run_spaces import Spaces
from .steps import BATCH_BYTES, NEXT, Steps, ends, is_observation

try:
    import h5py
    import minari
    from minari.dataset.minari_dataset import DATASET_ID_RE
    from minari.dataset.minari_storage import MinariStorage, is_image_space
    from PIL import Image
except ImportError as error:
    raise ConfigError(
        f"Minari datasets need Sluice's `minari` extra ({error}). "
        "Install it with `pip install 'sluice-rl[minari]'`, or use a NumPy dataset."
    ) from None

_EPISODES = "main_data.hdf5"
_NAMES = {"terminals": "terminations", "timeouts": "truncations"}
_MARKS = ("unfinished", "start_missing")


def write(
    staged: Path, final: Path, batches: Iterable[Steps], described: Spaces, written: Progress
) -> None:
    places: dict[str, tuple[str, bool]] = {}
    staged.mkdir()
    storage = MinariStorage.new(
        staged / "data",
        _declare(described.observation, "observations", "observations", places),
        _declare(described.action, "actions", "actions", places),
    )
    episodes = 0
    # Through a Python file, since HDF5's own driver cannot close a file on a full disk.
    with (staged / "data" / _EPISODES).open("w+b") as raw, h5py.File(raw, "w") as file:
        group = None
        for steps in written.follow(_split_at_ends(batches)):
            is_first, is_last = group is None, ends(steps)[-1]
            if group is None:
                group = file.create_group(f"episode_{episodes}")
                group.attrs.update(id=episodes, start_missing=steps["start_missing"][0])
                group.create_group("infos")
            for name, array in _episode_arrays(steps, is_first):
                place, is_image = places.get(name, (_NAMES.get(name, name), False))
                _append(group, place, _encode(array) if is_image else array, is_first, is_last)
            if is_last:
                length = len(group["rewards"])
                group.attrs.update(total_steps=length, unfinished=steps["unfinished"][-1])
                group, episodes = None, episodes + 1
    env_spec = described.env_spec()
    storage.update_metadata(
        {
            "dataset_id": _dataset_id(final),
            "minari_version": minari.__version__,
            "total_episodes": episodes,
            "total_steps": written.steps,
            "dataset_size": storage.get_size(),
            **({"env_spec": env_spec} if env_spec else {}),
        }
    )


def _declare(space: Any, name: str, place: str, places: dict[str, tuple[str, bool]]) -> Any:
    """The space as Minari can read it. Notes where each array goes, and if it is an image."""
    if isinstance(space, spaces.Dict):
        parts = {path_name([key]): part for key, part in space.items()}  # HDF5 reserves "/".
        return spaces.Dict(
            {k: _declare(part, f"{name}/{k}", f"{place}/{k}", places) for k, part in parts.items()}
        )
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(
            _declare(part, f"{name}/{i}", f"{place}/_index_{i}", places)
            for i, part in enumerate(space)
        )
    if is_image_space(space) and space.shape[2:] not in ((), (2,), (3,), (4,)):
        # No picture has this shape, and Minari would decode any such uint8 space as one.
        space = spaces.Box(0, 255, space.shape, np.int16)
    places[name] = place, is_image_space(space)
    return space


def _split_at_ends(batches: Iterable[Steps]) -> Iterator[Steps]:
    for steps in batches:
        start = 0
        for end in [*np.flatnonzero(ends(steps)[:-1]) + 1, None]:
            yield {name: array[start:end] for name, array in steps.items()}
            start = end


def _episode_arrays(steps: Steps, is_first: bool) -> Iterator[tuple[str, np.ndarray]]:
    """Observations and infos also have an entry for the reset."""
    for name, array in steps.items():
        if is_observation(name):
            yield name, np.concatenate([array[: int(is_first)], steps[NEXT + name]])
        elif name.startswith("infos/"):
            yield name, np.concatenate([np.zeros_like(array[: int(is_first)]), array])
        elif not name.startswith(NEXT) and name not in _MARKS:
            yield name, array


def _encode(frames: np.ndarray) -> np.ndarray:
    """As PNG, which is lossless, and which Minari opens just as it does JPEG."""
    encoded = np.empty(len(frames), h5py.vlen_dtype(np.uint8))
    for index, frame in enumerate(frames):
        buffer = io.BytesIO()
        Image.fromarray(frame).save(buffer, "PNG", compress_level=1)
        encoded[index] = np.frombuffer(buffer.getvalue(), np.uint8)
    return encoded


def _append(group: Any, place: str, array: np.ndarray, is_first: bool, is_last: bool) -> None:
    if is_first and is_last and array.dtype != object:  # The usual case, in fewer calls.
        group[place] = array
        return
    if not is_first:
        dataset = group[place]
        dataset.resize(len(dataset) + len(array), axis=0)
    else:
        longest = None if is_last else (None, *(size or None for size in array.shape[1:]))
        dataset = group.create_dataset(place, array.shape, array.dtype, maxshape=longest)
    if array.size:  # Assignment would take images of one length for a matrix.
        dataset.write_direct(np.ascontiguousarray(array), dest_sel=np.s_[-len(array) :])


def local_root() -> Path:
    """Minari's own function for this also creates the folder."""
    return Path(os.environ.get("MINARI_DATASETS_PATH", Path.home() / ".minari" / "datasets"))


def _dataset_id(folder: Path) -> str:
    with contextlib.suppress(ValueError):
        name = str(folder.resolve().relative_to(local_root().resolve()))
        if (match := DATASET_ID_RE.fullmatch(name)) and match["version"]:
            return name
    name = re.sub(r"[^-\w]", "_", folder.name)
    return name if re.fullmatch(r".+-v\d+", name) else f"{name}-v0"


class Reader:
    def __init__(self, folder: Path, columns: Sequence[Column]) -> None:
        self._data = folder / "data" if (folder / "data").is_dir() else folder
        self._columns = columns
        if not (self._data / "metadata.json").is_file():
            raise ConfigError(
                f"{folder} is not a Minari dataset: it has no data/metadata.json. "
                "To make one from a run's folder, use `sluice export-replay`."
            )

    def __iter__(self) -> Iterator[Steps]:
        try:
            for number, episode in enumerate(self._episodes()):
                yield from self._steps(episode, f"episode_{number}")
        except ConfigError:
            raise
        except ImportError as error:
            raise ConfigError(f"Cannot read {self._data}: {error}") from None
        except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
            raise ConfigError(
                f"{self._data} is damaged or incomplete: {error!r}. Copy or create it again."
            ) from None

    def _episodes(self) -> Iterator[Any]:
        metadata = json.loads((self._data / "metadata.json").read_bytes())
        numbers = range(metadata["total_episodes"])
        if metadata.get("data_format", "hdf5") == "hdf5":
            with h5py.File(self._data / _EPISODES, "r") as file:
                yield from (file[f"episode_{number}"] for number in numbers)
        elif {"observation_space", "action_space"} <= metadata.keys():
            yield from MinariStorage.read(self._data).get_episodes(numbers)
        else:  # Minari would run the code that the dataset names, to find them.
            raise ConfigError(f"{self._data} does not state its spaces. Save it again with Minari.")

    def _steps(self, episode: Any, where: str) -> Iterator[Steps]:
        count, found = len(episode["rewards"]), []
        for column in self._columns:
            head = column.name.partition("/")[0]
            keys = (_NAMES.get(head, head), *column.field.path[0 if column.optional else 1 :])
            label, node = f"{where}/{path_name(keys)}", _find(episode, keys)
            if node is None and column.optional:
                continue
            if node is None:
                raise ConfigError(
                    f"The dataset has no array {label}, which the config's spaces need. "
                    "Give the config of the environment that made the dataset."
                )
            lead = len(node) - count  # An entry for the reset.
            if lead not in ((0, 1) if column.optional else (int(head == "observations"),)):
                raise ConfigError(
                    f"{label} has {len(node)} entries for {count} steps. Give each step one, and "
                    "observations one more for the reset."
                )
            found.append((column, label, node, lead))
        size = max(BATCH_BYTES // sum(column.field.nbytes for column in self._columns), 1)
        for start in range(0, count, size):
            steps: Steps = {}
            for column, label, node, lead in found:
                array = _decode(np.asarray(node[start : start + size + lead]), column)
                array = column.checked(array, label, start)
                if is_observation(column.name):
                    steps |= {column.name: array[:-1], NEXT + column.name: array[1:]}
                else:
                    steps[column.name] = array[lead:]
            unfinished = np.zeros(len(steps["rewards"]), bool)
            if start + size >= count:
                marked = getattr(episode, "attrs", {}).get("unfinished", False)
                unfinished[-1] = marked or not ends(steps)[-1]
            yield steps | {"timeouts": steps["timeouts"] | unfinished, "unfinished": unfinished}


def _find(node: Any, keys: Sequence[str | int]) -> Any:
    """The array at those keys, or None."""
    for key in keys:
        if isinstance(node, tuple):
            node = {str(index): part for index, part in enumerate(node)}
        if not isinstance(node, dict | h5py.Group):
            return None
        choices = (str(key), path_name([key]), f"_index_{key}")
        node = next((node[choice] for choice in choices if choice in node), None)
    return None if isinstance(node, dict | tuple | h5py.Group) else node


def _decode(array: np.ndarray, column: Column) -> np.ndarray:
    """Encoded frames are rows of bytes, of one length or of many."""
    is_bytes = array.dtype == object or (array.dtype == np.uint8 and array.ndim == 2)
    if not is_bytes or array.shape[1:] == column.field.shape:
        return array
    if not bytes(array[0][:4]).startswith((b"\xff\xd8\xff", b"\x89PNG")):
        return array
    return np.stack([np.asarray(Image.open(io.BytesIO(frame))) for frame in array])
