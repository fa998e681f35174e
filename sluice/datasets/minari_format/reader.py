"""Reads a Minari dataset as batches of steps, whether Sluice or Minari wrote it."""

import io
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from minari.dataset.minari_storage import MinariStorage
from PIL import Image

from sluice_client.errors import ConfigError
from sluice_client.wire.layout import path_name

from ..columns import Column
from ..hdf5_storage import check_written
from ..steps import BATCH_BYTES, NEXT_PREFIX, Steps, ends_episode, is_observation
from .names import EPISODES_FILE, hdf5_name, minari_name

_JPEG_MAGIC = b"\xff\xd8\xff"
_PNG_MAGIC = b"\x89PNG"


class _EpisodeArray(NamedTuple):
    """The array in which one episode holds a column."""

    column: Column
    label: str  # What errors call it.
    values: Any  # An array in memory or in the HDF5 file.
    reset_entries: int  # 1 if it has an entry for the reset before those of the steps, or else 0.


class Reader:
    """The steps of a Minari dataset, in batches. Each iteration reads it from its start.

    Making a reader raises `ConfigError` if the folder is not a dataset, and iterating does if the
    dataset is damaged or does not fit the columns.

    Args:
        folder: The dataset's folder, or the `data` folder inside it.
        columns: The fields of replay that the dataset must fill.
    """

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
        """Yields each episode as an HDF5 group or, from Minari's other formats, as a dict."""
        metadata = json.loads((self._data / "metadata.json").read_bytes())
        numbers = range(metadata["total_episodes"])
        if metadata.get("data_format", "hdf5") == "hdf5":
            with h5py.File(self._data / EPISODES_FILE, "r") as file:
                for number in numbers:
                    yield file[f"episode_{number}"]
        elif {"observation_space", "action_space"} <= metadata.keys():
            yield from MinariStorage.read(self._data).get_episodes(numbers)
        else:  # Minari would run the code that the dataset names, to find them.
            raise ConfigError(f"{self._data} does not state its spaces. Save it again with Minari.")

    def _steps(self, episode: Any, episode_name: str) -> Iterator[Steps]:
        """Yields one episode in batches. If it has no end, its last step is marked unfinished."""
        length = len(episode["rewards"])
        arrays = self._find_arrays(episode, episode_name, length)
        step_bytes = sum(column.field.nbytes for column in self._columns)
        batch_size = max(BATCH_BYTES // step_bytes, 1)
        for start in range(0, length, batch_size):
            steps = _read_batch(arrays, start, batch_size)
            unfinished = np.zeros(len(steps["rewards"]), bool)
            if start + batch_size >= length:
                marked_by_export = getattr(episode, "attrs", {}).get("unfinished", False)
                unfinished[-1] = marked_by_export or not ends_episode(steps)[-1]
            yield steps | {"timeouts": steps["timeouts"] | unfinished, "unfinished": unfinished}

    def _find_arrays(self, episode: Any, episode_name: str, length: int) -> list[_EpisodeArray]:
        """Finds the episode's array for each column, and checks that it has `length` steps."""
        arrays = []
        for column in self._columns:
            keys = _keys_of(column)
            label = f"{episode_name}/{path_name(keys)}"
            values = _look_up(episode, keys)
            if values is None and column.optional:
                continue
            if values is None:
                raise ConfigError(
                    f"The dataset has no array {label}, which the config's spaces need. "
                    "Give the config of the environment that made the dataset."
                )
            if is_observation(column.name) and isinstance(values, h5py.Dataset):
                check_written(values)
            reset_entries = len(values) - length
            if reset_entries not in _allowed_reset_entries(column):
                raise ConfigError(
                    f"{label} has {len(values)} entries for {length} steps. Give each step one, "
                    "and observations one more for the reset."
                )
            arrays.append(_EpisodeArray(column, label, values, reset_entries))
        return arrays


def _keys_of(column: Column) -> tuple[str | int, ...]:
    """The keys that lead from an episode to the column's array."""
    if column.optional:
        return ("infos", *column.field.path)
    head = column.name.partition("/")[0]
    return (minari_name(head), *column.field.path[1:])


def _allowed_reset_entries(column: Column) -> tuple[int, ...]:
    if column.optional:
        return (0, 1)
    return (1,) if is_observation(column.name) else (0,)


def _look_up(node: Any, keys: Sequence[str | int]) -> Any:
    """The array at those keys of a nest of dicts, tuples and HDF5 groups, or None."""
    for key in keys:
        if isinstance(node, tuple):
            node = {str(index): part for index, part in enumerate(node)}
        if not isinstance(node, dict | h5py.Group):
            return None
        # The key as an export escapes it, as it is, and as Minari names a tuple's part.
        spellings = (hdf5_name(key), str(key), f"_index_{key}")
        node = next((node[spelling] for spelling in spellings if spelling in node), None)
    return None if isinstance(node, dict | tuple | h5py.Group) else node


def _read_batch(arrays: Sequence[_EpisodeArray], start: int, batch_size: int) -> Steps:
    steps: Steps = {}
    for column, label, values, reset_entries in arrays:
        stored = np.asarray(values[start : start + batch_size + reset_entries])
        array = column.convert(_decode_if_images(stored, column), label, start)
        if is_observation(column.name):
            steps[column.name] = array[:-1]
            steps[NEXT_PREFIX + column.name] = array[1:]
        else:
            steps[column.name] = array[reset_entries:]
    return steps


def _decode_if_images(array: np.ndarray, column: Column) -> np.ndarray:
    """Decodes an array of JPEG or PNG frames, and returns any other array as it is."""
    # Encoded frames are a matrix of bytes if they all have one length, and ragged if not.
    is_bytes = array.dtype == object or (array.dtype == np.uint8 and array.ndim == 2)
    if not is_bytes or array.shape[1:] == column.field.shape:
        return array
    first_bytes = bytes(array[0][: len(_PNG_MAGIC)])
    if not first_bytes.startswith((_JPEG_MAGIC, _PNG_MAGIC)):
        return array
    return np.stack([np.asarray(Image.open(io.BytesIO(frame))) for frame in array])
