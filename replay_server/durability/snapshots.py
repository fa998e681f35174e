"""Saves plain tables as verified snapshots, and restores them. Importing this imports TensorFlow.

A plain table is one that clients fill themselves, so the journal has nothing of it. A snapshot is
one of Reverb's checkpoints with a manifest of checksums. Reverb's checkpointer does not sync,
deletes its previous checkpoint, loads a broken one as empty, and lets saved settings win over the
server's own. So it only ever sees staging folders.
"""

import logging
import threading
from collections.abc import Sequence
from pathlib import Path

from sluice_client.errors import ConfigError, DataError, SluiceError, Unavailable
from sluice_client.network.connection import Connection
from sluice_core.replay_spec import ReplaySpec
from sluice_core.runs import storage

from ..backend import checkpoint_files
from ..backend.checkpoint_files import Surplus, TableCounts
from ..backend.reverb_server import CheckpointFolders
from . import snapshot_files

_log = logging.getLogger("sluice")

_SNAPSHOTS_KEPT = 2


class Snapshots:
    """The snapshots in one folder, of the plain tables of `spec`. One thread uses it at a time.

    A start alone removes nothing. Saved items for which a table has no room are carried from
    snapshot to snapshot until that table is written to, and no snapshot is made, or pruned, while
    the tables are as they were restored.
    """

    def __init__(self, folder: Path, spec: ReplaySpec) -> None:
        self._folder = folder
        self._table_names = list(spec.plain_tables)
        self._restored: Path | None = None  # The snapshot that was loaded, until another is made.
        self._surpluses: dict[str, Surplus] = {}  # By table. The newest snapshot has their data.

    def prepare_restore(self, table_infos: Sequence[bytes]) -> CheckpointFolders:
        """Stages the newest intact snapshot for Reverb to load, and sets damaged ones aside.

        Args:
            table_infos: The settings of the tables to be served, which replace the saved ones.

        Raises:
            ConfigError: The snapshot has items of a table that is no longer served.
            SluiceError: The folder cannot be written.
        """
        write_under = self._folder / f"{storage.STAGING_PREFIX}dump"
        load_from = self._folder / f"{storage.STAGING_PREFIX}load"
        with storage.saving(self._folder):
            self._folder.mkdir(exist_ok=True)
            storage.clear_staging(self._folder)
            snapshot = self._newest_intact()
            if snapshot is None:
                return CheckpointFolders(write_under, load_from=None)
            self._surpluses = checkpoint_files.copy_with_settings(
                snapshot, load_from, table_infos, self._table_names
            )
        self._restored = snapshot
        for name, surplus in self._surpluses.items():
            _log.warning(
                "replay.tables.%s.max_size leaves no room for the oldest %d saved items, so they "
                "are not served. Nothing has been removed yet. Further writing to that table will "
                "remove them for good. To keep them, start with a larger max_size.",
                name,
                len(surplus.items),
            )
        return CheckpointFolders(write_under, load_from)

    def save_until(
        self, finish: threading.Event, connection: Connection, interval_seconds: float
    ) -> None:
        """Blocks, saving at each interval, until `finish` is set. A failure is only logged."""
        while not finish.wait(interval_seconds):
            try:
                self.save(connection)
            except SluiceError as error:  # Stopping would lose the tables.
                _log.error("%s The server carries on, and will try again.", error)

    def save(self, connection: Connection) -> None:
        """Blocks until the tables are saved. Raises `SluiceError` if they cannot be written."""
        earlier = snapshot_files.paths(self._folder)
        number = int(earlier[-1].name) + 1 if earlier else 0
        snapshot = self._folder / f"{number:06}"
        try:
            checkpoint = Path(connection.checkpoint())
            if self._surpluses and earlier:
                self._carry_surpluses(checkpoint, source=earlier[-1])
            counts = checkpoint_files.count_items(checkpoint, self._table_names)
            if self._restored is not None and self._has_same_items(self._restored, checkpoint):
                _log_size("Saved", self._restored, counts)
                return
            checkpoint_files.verify_chunks(checkpoint)
            with storage.saving(snapshot):
                facts = {"tables": counts}
                storage.commit_folder(checkpoint, snapshot, snapshot_files.VERSION, facts)
        except (Unavailable, checkpoint_files.ReadError) as error:
            raise _write_failure(snapshot, error) from None
        finally:
            storage.clear_staging(self._folder)
        self._restored = None
        for path in [*earlier, snapshot][:-_SNAPSHOTS_KEPT]:
            storage.remove_folder(path)
        _log_size("Saved", snapshot, counts)

    def _carry_surpluses(self, checkpoint: Path, source: Path) -> None:
        """Adds to a new checkpoint the unserved items of the tables that nobody has written to."""
        insert_counts = checkpoint_files.count_inserts(checkpoint)
        self._surpluses = {
            name: surplus
            for name, surplus in self._surpluses.items()
            if insert_counts[name] == surplus.insert_count
        }
        if not self._surpluses:
            return
        try:
            storage.verify_folder(source, snapshot_files.VERSION)
        except DataError as error:  # The items that are served must still be saved.
            _log.warning("A snapshot is damaged: %s. Its unserved items are lost.", error)
            self._surpluses = {}
            return
        items = [item for surplus in self._surpluses.values() for item in surplus.items]
        with storage.saving(checkpoint):
            checkpoint_files.add_older_items(checkpoint, items, source)

    def _has_same_items(self, snapshot: Path, checkpoint: Path) -> bool:
        """Whether a snapshot is intact, and a new checkpoint would add nothing to it."""
        try:
            storage.verify_folder(snapshot, snapshot_files.VERSION)
        except DataError:
            return False
        saved = checkpoint_files.digest_items(snapshot, self._table_names)
        return saved == checkpoint_files.digest_items(checkpoint, self._table_names)

    def _newest_intact(self) -> Path | None:
        snapshots = snapshot_files.paths(self._folder)
        for snapshot in reversed(snapshots):
            try:
                counts = storage.verify_folder(snapshot, snapshot_files.VERSION)["tables"]
            except DataError as error:
                kept_as = storage.set_aside(snapshot)
                _log.warning(
                    "A snapshot is damaged: %s. Kept it as %s, and falling back to the one before.",
                    error,
                    kept_as,
                )
                continue
            self._check_no_items_are_lost(snapshot, counts)
            _log_size("Restored", snapshot, counts)
            return snapshot
        if snapshots:
            _log.warning("No sound snapshot is left, so the plain tables start empty.")
        return None

    def _check_no_items_are_lost(self, snapshot: Path, counts: TableCounts) -> None:
        for name, table in counts.items():
            if table["items"] and name not in self._table_names:
                raise ConfigError(
                    f"replay.tables.{name} is gone from the config, but {snapshot} holds "
                    f"{table['items']} of its items. Add it again, or use another --run_dir."
                )


def _write_failure(snapshot: Path, error: Exception) -> SluiceError:
    is_full = "No space left" in str(error)
    cause = "the disk is full" if is_full else error
    advice = "Free some space" if is_full else "Fix that"
    return SluiceError(
        f"Cannot write {snapshot}: {cause}. The snapshot before is intact. {advice}."
    )


def _log_size(verb: str, snapshot: Path, counts: TableCounts) -> None:
    _log.info(
        "%s snapshot: %d items, %d steps, %d bytes, in %s.",
        verb,
        sum(table["items"] for table in counts.values()),
        sum(table["steps"] for table in counts.values()),
        storage.folder_bytes(snapshot),
        snapshot,
    )
