"""Fills a real file system at moment after moment of a journal's life, and checks what is left.

Run it in a mount namespace of its own. Its arguments are an empty folder, and how many syncs lie
between two moments. It prints, as JSON, how often each kind of work was stopped.
"""

import collections
import itertools
import json
import os
import shutil
import sys
import traceback
from pathlib import Path
from unittest import mock

from replay_server.durability import archive_files, journal_files
from sluice_client.errors import SluiceError
from tests.support import journal_life
from tests.support.campaign.small_disk import SmallDisk


def _live_until_full(life, disk, syncs, free_pages):
    """Fills the disk at the sync with this number. Returns the error that ends the life, if any."""
    numbers = itertools.count()

    def fsync(_):
        if next(numbers) == syncs:
            disk.fill(free_pages)

    with mock.patch.object(os, "fsync", fsync):
        try:
            life.live()
        except SluiceError as error:
            return error
    return None


def _work_that_failed(error):
    frames = traceback.extract_tb(error.__traceback__)
    functions = {frame.name for frame in frames}
    files = {Path(frame.filename).name for frame in frames}
    if "archive.py" in files:
        return "rewriting" if "restore" in functions else "archiving"
    return "appending" if "append" in functions else "indexing"


def _check_space_is_given_back(run_dir):
    folder = run_dir / "replay" / journal_files.FOLDER
    listed = journal_files.read_index(folder).archive_files
    assert archive_files.saved_numbers(folder, archive_files.BLOCKS) == list(listed)


def main(folder, stride):
    stops = collections.Counter()
    with SmallDisk(Path(folder, "disk"), megabytes=1) as disk:
        run_dir = disk.folder / "run"
        for turn in itertools.count():
            life = journal_life.Life(run_dir)
            error = _live_until_full(life, disk, turn * int(stride), free_pages=turn % 3)
            if not disk.free():
                break
            if error is not None:
                assert "the disk is full" in str(error) and str(run_dir) in str(error), error
                work = _work_that_failed(error)
                stops[work] += 1
                if work == "rewriting":
                    _check_space_is_given_back(run_dir)
            journal_life.check_recovery(run_dir, life.progress)
            shutil.rmtree(run_dir)
    print(json.dumps(stops))


if __name__ == "__main__":
    main(*sys.argv[1:])
