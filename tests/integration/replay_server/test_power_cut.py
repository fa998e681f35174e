"""A power cut at each sync of a journal's life. `tests/support/power_cut.py` has the model."""

import itertools
import os
import random
import shutil
import tempfile
from pathlib import Path

import pytest

from replay_server.durability import journal_files
from tests.support import journal_life, power_cut


class Killed(BaseException):
    """Ends a life as SIGKILL would, which leaves unsynced writes in the page cache."""


class PowerCuts:
    """Collects what a power cut could leave of a life, and checks a start on each such image."""

    def __init__(self, folder, monkeypatch):
        self.run_dir = folder / "run"
        self.log = power_cut.SyncLog(self.run_dir, folder / "notes", folder / "links")
        self._copy = folder / "copy"
        self._monkeypatch = monkeypatch
        self._random = random.Random(0)
        self._images = {}  # With the latest progress at which each was seen, which asks the most.
        self.begin_life()

    def begin_life(self):
        shutil.rmtree(self.run_dir, ignore_errors=True)
        self.log.reset()
        self.life = journal_life.Life(self.run_dir)

    def before_each_sync(self, call):
        """Has `call` get the path of each sync in the run folder. Returning False skips that."""

        def fsync(descriptor):
            path = self.log.watched_path(descriptor)
            if path is not None and call(path) is not False:
                self.log.fsync(descriptor)

        self._monkeypatch.setattr(os, "fsync", fsync)

    def collect(self):
        """Adds images that keep no unsynced change, all of them, just one, and all but one."""
        changed = []
        self._add(lambda path: changed.append(path) or True, lambda _: b"")
        self._add(lambda _: False, lambda tail: tail)
        self._add(lambda _: False, self._tear)
        for chosen in self._random.sample(changed, min(len(changed), 2)):
            self._add(chosen.__eq__, self._tear)
            self._add(chosen.__ne__, self._tear)

    def check(self):
        """Checks the images that were collected since the last call, and returns their number."""
        images = self._images
        self._images = {}
        for (image, _), progress in images.items():
            power_cut.write_image(dict(image), self._copy)
            try:
                journal_life.check_recovery(self._copy, progress)
            except AssertionError as error:
                error.add_note(f"At {progress}, with {[str(path) for path, _ in image]}")
                raise
        return len(images)

    def _tear(self, tail):
        return power_cut.torn(tail, self._random)

    def _add(self, is_undone, tear):
        image = self.log.image(is_undone, tear)
        # A start deletes staged files unread, so images that differ only in those are alike.
        files = tuple(item for item in image.items() if not item[0].match(".staging-*.*"))
        progress = self.life.progress
        self._images[files, (progress.storage, progress.sequence_length)] = progress


@pytest.fixture
def cuts(monkeypatch):
    in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None  # It is much faster.
    with tempfile.TemporaryDirectory(dir=in_memory) as folder:
        yield PowerCuts(Path(folder).resolve(), monkeypatch)


@pytest.mark.parametrize("stride", [5, pytest.param(1, marks=pytest.mark.long)])
def test_a_power_cut_at_any_sync_loses_and_doubles_nothing_and_is_not_damage(cuts, stride):
    syncs = itertools.count()
    cuts.before_each_sync(lambda _: None if next(syncs) % stride else cuts.collect())
    cuts.life.live()
    cuts.collect()
    assert cuts.check() > 400 / stride


@pytest.mark.parametrize("is_clearing", [False, True])
def test_a_power_cut_during_the_start_after_a_kill_loses_nothing(cuts, is_clearing):
    def kill_before_an_index_that_drops_segments_is_synced(path):
        is_due = path.name == journal_files.FOLDER and cuts.life.progress.is_clearing == is_clearing
        if is_due and list(path.glob("*.blocks")) and _lists_no_segments(path):
            raise Killed

    cuts.before_each_sync(kill_before_an_index_that_drops_segments_is_synced)
    with pytest.raises(Killed):
        cuts.life.live()
    cuts.before_each_sync(lambda _: cuts.collect())
    with journal_life.started(cuts.run_dir, cuts.life.progress):
        pass
    cuts.check()


def _lists_no_segments(folder):
    return not journal_files.read_index(folder).segments


@pytest.mark.parametrize(
    "pattern", ["*.segment", "*.blocks", ".staging-*.index", ".staging-index.json", "journal"]
)
def test_the_power_cut_shows_a_missing_sync(cuts, pattern):
    def skip_or_check(path):
        if path.match(pattern):
            return False
        if cuts.life.progress.storage == "disk" and path.suffix in (".segment", ".json"):
            cuts.collect()
            cuts.check()
        return True

    cuts.before_each_sync(skip_or_check)
    with pytest.raises(AssertionError):
        cuts.life.live()
