"""Keeps the checkpoint with the highest evaluated return, in a folder that is never pruned."""

import logging
import shutil
from pathlib import Path
from typing import Any

from sluice_client.errors import DataError
from sluice_core.evaluation.results import read_result
from sluice_core.runs import checkpoints, storage

_log = logging.getLogger("sluice")


class BestCheckpoint:
    """The folder of a run's best checkpoint, and of the candidate that is being evaluated."""

    def __init__(self, run_dir: Path) -> None:
        self._run_dir = run_dir
        self._folder = run_dir / checkpoints.FOLDER / checkpoints.BEST

    def copy_candidate(self, checkpoint: Path) -> Path:
        """Returns a copy of a checkpoint to evaluate, which pruning cannot take away."""
        candidate = self._folder / (storage.STAGING_PREFIX + checkpoint.name)
        with storage.saving(candidate):
            self._folder.mkdir(exist_ok=True)
            storage.clear_staging(self._folder)
            candidate.mkdir()
            for path in checkpoint.iterdir():
                shutil.copyfile(path, candidate / path.name)
        return candidate

    def keep_if_best(self, candidate: Path, result: dict[str, Any]) -> bool:
        """Makes an evaluated candidate the best, unless the best so far has a higher return.

        Returns:
            Whether it did. If not, the candidate is still there for the caller to remove.
        """
        best_paths = checkpoints.best_paths(self._run_dir)
        final = candidate.with_name(candidate.name.removeprefix(storage.STAGING_PREFIX))
        with storage.saving(self._folder):
            # There is one, unless a crash came between keeping a new best and removing the old.
            incumbents = [path for path in best_paths if not _set_aside_if_unfit(path, result)]
            returns = [read_result(path)["mean_return"] for path in incumbents]
            beats_all = all(result["mean_return"] >= other for other in returns)
            if final in incumbents or not beats_all:
                return False
            for path in candidate.iterdir():
                storage.sync(path)
            candidate.rename(final)
            storage.sync(self._folder)
            for path in incumbents:
                storage.remove_folder(path)
        return True


def _set_aside_if_unfit(best: Path, result: dict[str, Any]) -> bool:
    """Moves a best checkpoint away if it is damaged, or was evaluated under other conditions.

    Returns:
        Whether it did.
    """
    try:
        checkpoints.verify(best)
        if read_result(best)["conditions"] == result["conditions"]:
            return False
        kept = best.rename(best.with_name(f"earlier-{best.name}"))
        _log.warning("Evaluation has changed, so the best starts anew. Kept the last as %s.", kept)
    except DataError as error:
        kept = storage.set_aside(best)
        _log.warning("The best checkpoint is damaged: %s. Kept it as %s.", error, kept)
    return True
