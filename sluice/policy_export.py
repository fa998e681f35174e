"""Writes a checkpoint's policy to the files that `sluice export` was asked for."""

import contextlib
import logging
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from learner.tensorflow_import import importing_tensorflow
from sluice_client.errors import Interrupted
from sluice_core.envs.task import make_task
from sluice_core.log_filter import hide_harmless_lines
from sluice_core.resuming import check_policy_fits
from sluice_core.runs import checkpoints, storage
from sluice_core.runs.checkpoints import Checkpoint

from .shadowing import unshadowed

_log = logging.getLogger("sluice")


class _Output(NamedTuple):
    target: Path
    write: Callable[[Path], object]


def export_policy(
    checkpoint: Checkpoint, stop: threading.Event, *, onnx: Path | None, saved_model: Path | None
) -> None:
    """Writes the policy as an ONNX file, a SavedModel folder or both, in place of what is there.

    Neither is put in place until both are written. Raises `Interrupted` if `stop` is set by then.
    """
    with hide_harmless_lines(), _private_copy(checkpoint) as copy:
        task = make_task(copy.config())
        check_policy_fits(copy, task)
        with importing_tensorflow(), unshadowed():
            from learner.saving.export import Export
        export = Export(task, copy)
        outputs = []
        if onnx is not None:
            outputs.append(_Output(onnx, export.write_onnx))
        if saved_model is not None:
            outputs.append(_Output(saved_model, export.write_saved_model))
        _write_all(outputs, stop)
    for output in outputs:
        _log.info(
            "Wrote step %d to %s. It takes %s, and acts as the checkpoint does.",
            checkpoint.state["env_steps"],
            output.target,
            " and ".join(export.names),
        )


@contextlib.contextmanager
def _private_copy(checkpoint: Checkpoint) -> Iterator[Checkpoint]:
    """Copies a checkpoint, which a live run could otherwise prune while TensorFlow is imported."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / checkpoint.path.name
        with storage.saving(f"a copy of the checkpoint in {Path(folder).parent} (TMPDIR)"):
            copy.mkdir()
            for file in checkpoint.path.iterdir():  # `copytree` would hide an error's number.
                if file.is_file():
                    shutil.copyfile(file, copy / file.name)
        yield checkpoints.verify(copy)


def _write_all(outputs: list[_Output], stop: threading.Event) -> None:
    """Writes each output beside its target, and then renames them all into place."""
    with contextlib.ExitStack() as cleanup:
        for target, write in outputs:
            staged = _staging_path(target)
            cleanup.callback(_remove, staged)
            with storage.saving(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                write(staged)
        if stop.is_set():
            raise Interrupted
        for target, _ in outputs:
            staged = _staging_path(target)
            with storage.saving(target):
                storage.sync(staged)
                if staged.is_dir() and target.exists():
                    storage.remove_folder(target)
                staged.replace(target)


def _staging_path(target: Path) -> Path:
    return target.with_name(f"{storage.STAGING_PREFIX}{os.getpid()}-{target.name}")


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()
