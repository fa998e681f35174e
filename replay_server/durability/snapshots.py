"""Verified snapshots of plain tables, made from Reverb's checkpoints.

Reverb's checkpointer does not sync, deletes its previous checkpoint, loads a broken one as empty,
and lets saved settings win over the config. So it only ever sees a staging folder.
"""

import collections
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from reverb.cc import schema_pb2
from reverb.cc.checkpointing import checkpoint_pb2

from sluice_client.errors import ConfigError, DataError, SluiceError, Unavailable
from sluice_client.network.connection import Connection
from sluice_core.replay_spec import ReplaySpec
from sluice_core.runs import storage

from . import snapshot_files as files

_log = logging.getLogger("sluice")

_KEPT = 2
_TABLES, _ITEMS, _CHUNKS = "tables.tfrecord", "items.tfrecord", "chunks.tfrecord"


class Snapshots:
    def __init__(self, folder: Path, spec: ReplaySpec) -> None:
        self._folder = folder
        self._plain = spec.plain_tables
        self._staging = folder / f"{storage.STAGING_PREFIX}dump"
        self._loading = folder / f"{storage.STAGING_PREFIX}load"

    def checkpointer_folders(self, tables: Sequence[Any]) -> tuple[str, str | None]:
        """Where Reverb is to dump, and the newest sound snapshot with the settings of `tables`."""
        with storage.saving(self._folder):
            self._folder.mkdir(exist_ok=True)
            storage.clear_staging(self._folder)
            snapshot = self._newest_sound()
            if snapshot is not None:
                self._prepare(snapshot, tables)
        return str(self._staging), None if snapshot is None else str(self._loading)

    def save(self, connection: Connection) -> None:
        earlier = files.paths(self._folder)
        final = self._folder / f"{int(earlier[-1].name) + 1 if earlier else 0:06}"
        try:
            dump = Path(connection.checkpoint())
            tables = self._count(dump)
            collections.deque(_read(dump / _CHUNKS), maxlen=0)
            with storage.saving(final):
                storage.commit_folder(dump, final, files.VERSION, {"tables": tables})
        except (Unavailable, tf.errors.OpError) as error:
            full = "No space left" in str(error)
            raise SluiceError(
                f"Cannot write {final}: {'the disk is full' if full else error}. The snapshot "
                f"before is intact. {'Free some space' if full else 'Fix that'}."
            ) from None
        finally:
            storage.clear_staging(self._folder)
        for path in [*earlier, final][:-_KEPT]:
            storage.remove_folder(path)
        _report("Saved", final, tables)

    def _count(self, dump: Path) -> dict[str, dict[str, int]]:
        tables = {name: {"items": 0, "steps": 0} for name in self._plain}
        for item in map(schema_pb2.PrioritizedItem.FromString, _read(dump / _ITEMS)):
            if item.table in tables:
                slices = item.flat_trajectory.columns[0].chunk_slices
                tables[item.table]["items"] += 1
                tables[item.table]["steps"] += sum(part.length for part in slices)
        return tables

    def _newest_sound(self) -> Path | None:
        found = files.paths(self._folder)
        for path in reversed(found):
            try:
                tables = storage.verify_folder(path, files.VERSION)["tables"]
            except DataError as error:
                _log.warning("A snapshot is damaged: %s. Kept it as %s, and falling back to the "
                             "one before.", error, storage.set_aside(path))  # fmt: skip
                continue
            for name, counts in tables.items():
                if counts["items"] and name not in self._plain:
                    raise ConfigError(
                        f"replay.tables.{name} is gone from the config, but {path} holds "
                        f"{counts['items']} of its items. Add it again, or use another --run_dir."
                    )
            _report("Restored", path, tables)
            return path
        if found:
            _log.warning("No sound snapshot is left, so the plain tables start empty.")
        return None

    def _prepare(self, snapshot: Path, tables: Sequence[Any]) -> None:
        """Builds a checkpoint with the snapshot's newest plain items and today's settings."""
        items: dict[str, collections.deque[bytes]] = {
            name: collections.deque(maxlen=table.max_size) for name, table in self._plain.items()
        }
        for record in _read(snapshot / _ITEMS):
            if (name := schema_pb2.PrioritizedItem.FromString(record).table) in items:
                items[name].append(record)
        parse = checkpoint_pb2.PriorityTableCheckpoint.FromString
        saved = {table.table_name: table for table in map(parse, _read(snapshot / _TABLES))}
        current = [
            _with_settings(saved[info.name], info, len(items[info.name]))
            for info in (schema_pb2.TableInfo.FromString(table.info()) for table in tables)
            if info.name in items and info.name in saved
        ]
        self._loading.mkdir()
        _write(self._loading / _TABLES, (table.SerializeToString() for table in current))
        _write(self._loading / _ITEMS, (record for kept in items.values() for record in kept))
        (self._loading / _CHUNKS).symlink_to((snapshot / _CHUNKS).resolve())
        (self._loading / "DONE").touch()


def _with_settings(saved: Any, info: Any, size: int) -> Any:
    saved.max_size, saved.max_times_sampled = info.max_size, info.max_times_sampled
    saved.sampler.CopyFrom(info.sampler_options)
    saved.remover.CopyFrom(info.remover_options)
    saved.ClearField("signature")
    limiter, wanted = saved.rate_limiter, info.rate_limiter_info
    names = ("samples_per_insert", "min_diff", "max_diff", "min_size_to_sample")
    same = all(getattr(limiter, name) == getattr(wanted, name) for name in names)
    if not same or limiter.insert_count - limiter.delete_count != size:
        for name in names:
            setattr(limiter, name, getattr(wanted, name))
        # Counts from other settings could block writers or readers for a long time.
        limiter.insert_count, limiter.delete_count = size, 0
        limiter.sample_count = int(max(size * wanted.samples_per_insert - wanted.max_diff, 0))
    return saved


def _report(verb: str, path: Path, tables: dict[str, dict[str, int]]) -> None:
    items, steps = (sum(counts[key] for counts in tables.values()) for key in ("items", "steps"))
    size = storage.folder_bytes(path)
    _log.info("%s snapshot: %d items, %d steps, %d bytes, in %s.", verb, items, steps, size, path)


def _read(path: Path) -> Iterator[bytes]:
    """Checks each record's CRC."""
    for batch in tf.data.TFRecordDataset(str(path), "ZLIB").batch(64).as_numpy_iterator():
        yield from batch


def _write(path: Path, records: Iterable[bytes]) -> None:
    try:
        with tf.io.TFRecordWriter(str(path), "ZLIB") as writer:
            for record in records:
                writer.write(record)
    except tf.errors.OpError as error:
        raise SluiceError(f"Cannot write {path}: {error.message}. Free some space.") from None
