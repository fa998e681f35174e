"""The server's part of a run folder, on a small disk whose power can be cut."""

import contextlib
import json
from pathlib import Path

from replay_server.durability import journal_files
from tests.support.power_cut import SyncLog

from .small_disk import SmallDisk

_MOST_SYNCS_BEFORE_DEATH = 12  # Archiving takes seven, and saving messages three.


def replay_settings(storage):
    """The `replay` keys of a campaign. The capacity evicts nothing, so every step can be found."""
    settings = {"capacity_steps": 10**7, "storage": storage, "check_disk": False}
    if storage == "disk":
        settings["block_length"] = 32  # Archiving waits for a few blocks of each environment.
    return settings


class ServerFolder:
    """Mounts a disk with a run folder, and checks what servers leave there.

    Attributes:
        disk: The disk.
        run_dir: The run folder. A power cut tears only `replay/` in it.
        journal: The journal's folder.
        environment: The variables with which every server of this folder must be started.
        damaged_blocks: The names of the archive's files that were damaged on purpose. Such damage
            stays, and is reported again and again.
    """

    def __init__(self, folder, generator):
        self.disk = SmallDisk(folder / "disk", megabytes=400)
        self.run_dir = self.disk.folder / "run"
        self.journal = self.run_dir / "replay" / journal_files.FOLDER
        self.damaged_blocks = set()
        self._random = generator
        self._request = folder / "death_request"
        paths = {
            "root": str(self.journal.parent),
            "notes": str(folder / "sync_notes"),
            "links": str(self.disk.folder / "sync_links"),
        }
        self._log = SyncLog(**paths)
        self._log.reset()
        self.environment = {
            "PYTHONPATH": str(Path(__file__).with_name("startup")),
            "SLUICE_CAMPAIGN": json.dumps({**paths, "request": str(self._request)}),
        }

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.disk.__exit__(*error)

    @contextlib.contextmanager
    def death_at_a_sync(self, most_syncs=_MOST_SYNCS_BEFORE_DEATH):
        """Has a server kill itself just before one of its next syncs, where a cut is riskiest."""
        self._request.symlink_to(str(self._random.randint(1, most_syncs)))
        try:
            yield
        finally:
            self._request.unlink()

    def cut_power(self, durable_steps):
        """Tears what the dead server had not synced, and checks that the rest has these steps."""
        self._log.cut_power(self._random)
        survey = self.check()
        steps = survey.archived.steps + sum(segment.steps for segment in survey.segments)
        assert steps >= durable_steps, f"{durable_steps} steps were durable, and {steps} are left"

    def check(self):
        """Asserts that the journal has only the damage that was meant, and returns its survey."""
        survey = journal_files.survey(self.journal)
        assert not self.unexpected(survey.problems), survey.problems
        return survey

    def reports_of_damage(self, output):
        """The lines of a server's output that report other damage than `damaged_blocks`."""
        return self.unexpected(line for line in output.splitlines() if "replay is damaged" in line)

    def archive_file_count(self):
        """How many files the archive has had."""
        return journal_files.read_index(self.journal).archive_files.stop

    def unexpected(self, problems):
        """Those descriptions of damage that name none of `damaged_blocks`."""
        return [text for text in problems if not any(name in text for name in self.damaged_blocks)]
