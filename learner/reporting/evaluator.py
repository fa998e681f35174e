"""Evaluates checkpoints in another process while training goes on, and keeps the best."""

import logging
import shutil
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import msgspec

from sluice_client.errors import DataError
from sluice_client.waiting import Wait
from sluice_core import evaluation
from sluice_core.config.schema import Config
from sluice_core.evaluation.results import read_result
from sluice_core.processes import children
from sluice_core.runs import checkpoints, storage

_log = logging.getLogger("sluice")


class Evaluator:
    """One evaluation runs at a time. `report` gets each result, in the caller's thread."""

    def __init__(
        self, run_dir: Path, config: Config, report: Callable[[dict[str, Any]], None]
    ) -> None:
        self._run_dir, self._report = run_dir, report
        self._folder = run_dir / checkpoints.FOLDER / checkpoints.BEST
        self._config = msgspec.structs.replace(config, max_restarts=0)
        self._running: tuple[children.Child, Path] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._running is not None:
            self._running[0].kill()
            shutil.rmtree(self._running[1], ignore_errors=True)

    def begin(self, checkpoint: Path) -> None:
        """Works on a copy, which pruning cannot take away."""
        copy = self._folder / (storage.STAGING_PREFIX + checkpoint.name)
        with storage.saving(copy):
            self._folder.mkdir(exist_ok=True)
            storage.clear_staging(self._folder)
            copy.mkdir()
            for path in checkpoint.iterdir():
                shutil.copyfile(path, copy / path.name)
        arguments = [f"--checkpoint={copy}"]
        child = children.Child(
            "evaluation", evaluation.__name__, arguments, self._config, _log.info
        )
        self._running = child, copy

    def is_free(self) -> bool:
        """Also reports an evaluation that has ended."""
        if self._running is not None:
            child, copy = self._running
            child.poll()
            if child.exit_code is None:
                return False
            self._running = None
            if child.exit_code == 0:
                self._conclude(copy)
            elif child.exit_code == -signal.SIGALRM:
                _log.warning("An evaluation hung (env.step_timeout_seconds). Training goes on.")
            elif child.failed:
                _log.warning("An evaluation failed. Training goes on.")
            shutil.rmtree(copy, ignore_errors=True)
        return True

    def finish(self, wait: Wait) -> None:
        while not self.is_free():
            wait.pause()

    def _conclude(self, copy: Path) -> None:
        result, earlier = read_result(copy), checkpoints.best_paths(self._run_dir)
        with storage.saving(self._folder):
            rivals = [path for path in earlier if self._is_comparable(path, result)]
            scores = [read_result(path)["mean_return"] for path in rivals]
            final = copy.with_name(copy.name.removeprefix(storage.STAGING_PREFIX))
            is_best = final not in rivals and all(result["mean_return"] >= s for s in scores)
            if is_best:
                for path in copy.iterdir():
                    storage.sync(path)
                storage.sync(copy.rename(final).parent)
                for path in rivals:
                    storage.remove_folder(path)
        shown = ("env_steps", "updates", "mean_return", "std_return", "episodes")
        self._report({name: result[name] for name in shown} | {"best": is_best})

    def _is_comparable(self, path: Path, result: dict[str, Any]) -> bool:
        try:
            checkpoints.verify(path)
            if read_result(path)["conditions"] == result["conditions"]:
                return True
            kept = path.rename(path.with_name(f"earlier-{path.name}"))
            _log.warning(
                "Evaluation has changed, so the best starts anew. Kept the last as %s.", kept
            )
        except DataError as error:
            _log.warning("The best checkpoint is damaged: %s. Kept it as %s.",
                         error, storage.set_aside(path))  # fmt: skip
        return False
