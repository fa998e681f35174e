"""Reads and rewrites the files of Reverb's checkpoints. Importing this imports TensorFlow."""

import hashlib
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf
from reverb.cc import schema_pb2
from reverb.cc.checkpointing import checkpoint_pb2

from sluice_client.errors import SluiceError

ReadError = tf.errors.OpError  # A file is missing or damaged.
TableCounts = dict[str, dict[str, int]]  # For each table, its "items" and their "steps".

_TABLES_FILE = "tables.tfrecord"
_ITEMS_FILE = "items.tfrecord"
_CHUNKS_FILE = "chunks.tfrecord"
_DONE_FILE = "DONE"
_RECORDS_PER_READ = 64
_LIMITER_SETTINGS = ("samples_per_insert", "min_diff", "max_diff", "min_size_to_sample")


class Surplus(NamedTuple):
    """The oldest items of a saved table, for which the table that is served has no room.

    Attributes:
        items: Their records, oldest first.
        insert_count: What `count_inserts` gives for the table until something is written to it.
    """

    items: list[bytes]
    insert_count: int


def count_items(checkpoint: Path, table_names: Collection[str]) -> TableCounts:
    """Counts what a checkpoint holds of the named tables. Raises `ReadError`."""
    counts = {name: {"items": 0, "steps": 0} for name in table_names}
    for record in _read_records(checkpoint / _ITEMS_FILE):
        item = schema_pb2.PrioritizedItem.FromString(record)
        if item.table in counts:
            slices = item.flat_trajectory.columns[0].chunk_slices
            counts[item.table]["items"] += 1
            counts[item.table]["steps"] += sum(part.length for part in slices)
    return counts


def count_inserts(checkpoint: Path) -> dict[str, int]:
    """How many inserts the rate limiter of each table has counted. Raises `ReadError`."""
    tables = _read_tables(checkpoint)
    return {name: table.rate_limiter.insert_count for name, table in tables.items()}


def digest_items(checkpoint: Path, table_names: Collection[str]) -> dict[str, bytes]:
    """A hash of each named table's items, with their priorities and how often each was sampled."""
    hashes = {name: hashlib.sha256() for name in table_names}
    for record in _read_records(checkpoint / _ITEMS_FILE):
        name = schema_pb2.PrioritizedItem.FromString(record).table
        if name in hashes:
            hashes[name].update(record)
    return {name: table_hash.digest() for name, table_hash in hashes.items()}


def verify_chunks(checkpoint: Path) -> None:
    """Reads all of a checkpoint's data, and raises `ReadError` if any of it is damaged."""
    for _ in _read_records(checkpoint / _CHUNKS_FILE):
        pass


def copy_with_settings(
    source: Path, target: Path, table_infos: Sequence[bytes], table_names: Collection[str]
) -> dict[str, Surplus]:
    """Makes a checkpoint of the named tables that has the settings of the tables to be served.

    Each table keeps its newest items, as many as it has room for.

    Args:
        source: The checkpoint to copy, which must stay in place: its data is only linked to.
        target: The folder to make.
        table_infos: The settings of the tables to be served, from `tables.describe`.
        table_names: The tables to copy.

    Returns:
        The items that were left out, by the name of each table that has any.

    Raises:
        SluiceError: The copy cannot be written.
    """
    all_infos = map(schema_pb2.TableInfo.FromString, table_infos)
    infos = {info.name: info for info in all_infos if info.name in table_names}
    items: dict[str, list[bytes]] = {name: [] for name in infos}
    for record in _read_records(source / _ITEMS_FILE):
        name = schema_pb2.PrioritizedItem.FromString(record).table
        if name in items:
            items[name].append(record)
    surpluses = {}
    table_records = []
    for name, table in _read_tables(source).items():
        if name not in infos:
            continue
        max_size = infos[name].max_size
        left_out = items[name][:-max_size]
        items[name] = items[name][-max_size:]
        _apply_settings(table, infos[name], item_count=len(items[name]))
        table_records.append(table.SerializeToString())
        if left_out:
            surpluses[name] = Surplus(left_out, table.rate_limiter.insert_count)
    target.mkdir()
    _write_records(target / _TABLES_FILE, table_records)
    _write_records(target / _ITEMS_FILE, itertools.chain.from_iterable(items.values()))
    (target / _CHUNKS_FILE).symlink_to((source / _CHUNKS_FILE).resolve())
    (target / _DONE_FILE).touch()
    return surpluses


def add_older_items(checkpoint: Path, items: Sequence[bytes], source: Path) -> None:
    """Puts items before a checkpoint's own, and copies the data that they need from `source`.

    A table may then have more than its `max_size`, so load it through `copy_with_settings`.

    Raises:
        SluiceError: The checkpoint cannot be rewritten.
    """
    missing_keys = {
        part.chunk_key
        for record in items
        for column in schema_pb2.PrioritizedItem.FromString(record).flat_trajectory.columns
        for part in column.chunk_slices
    }

    def all_chunks() -> Iterator[bytes]:
        for record in _read_records(checkpoint / _CHUNKS_FILE):
            missing_keys.discard(schema_pb2.ChunkData.FromString(record).chunk_key)
            yield record
        for record in _read_records(source / _CHUNKS_FILE):
            if schema_pb2.ChunkData.FromString(record).chunk_key in missing_keys:
                yield record

    all_items = itertools.chain(items, _read_records(checkpoint / _ITEMS_FILE))
    for name, records in ((_CHUNKS_FILE, all_chunks()), (_ITEMS_FILE, all_items)):
        rewritten = checkpoint / f"{name}.new"
        _write_records(rewritten, records)
        rewritten.replace(checkpoint / name)


def _read_tables(checkpoint: Path) -> dict[str, Any]:
    """The `PriorityTableCheckpoint` of each table, by name."""
    records = _read_records(checkpoint / _TABLES_FILE)
    tables = map(checkpoint_pb2.PriorityTableCheckpoint.FromString, records)
    return {table.table_name: table for table in tables}


def _apply_settings(table: Any, info: Any, item_count: int) -> None:
    """Gives a `PriorityTableCheckpoint` the settings of a `TableInfo`."""
    table.max_size = info.max_size
    table.max_times_sampled = info.max_times_sampled
    table.sampler.CopyFrom(info.sampler_options)
    table.remover.CopyFrom(info.remover_options)
    table.ClearField("signature")
    limiter = table.rate_limiter
    wanted = info.rate_limiter_info
    is_unchanged = all(getattr(limiter, key) == getattr(wanted, key) for key in _LIMITER_SETTINGS)
    if is_unchanged and limiter.insert_count - limiter.delete_count == item_count:
        return
    for key in _LIMITER_SETTINGS:
        setattr(limiter, key, getattr(wanted, key))
    # Counts from other settings could block writers or readers for a long time.
    limiter.insert_count = item_count
    limiter.delete_count = 0
    limiter.sample_count = int(max(item_count * wanted.samples_per_insert - wanted.max_diff, 0))


def _read_records(path: Path) -> Iterator[bytes]:
    """Yields a file's records, and checks the CRC of each."""
    records = tf.data.TFRecordDataset(str(path), "ZLIB")
    for batch in records.batch(_RECORDS_PER_READ).as_numpy_iterator():
        yield from batch


def _write_records(path: Path, records: Iterable[bytes]) -> None:
    try:
        with tf.io.TFRecordWriter(str(path), "ZLIB") as writer:
            for record in records:
                writer.write(record)
    except tf.errors.OpError as error:
        raise SluiceError(f"Cannot write {path}: {error.message}. Free some space.") from None
