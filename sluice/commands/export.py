"""`sluice export`."""

import contextlib
import logging
import os
import shutil
import tempfile
from pathlib import Path

from learner.tensorflow_import import importing_tensorflow
from sluice.shadowing import unshadowed
from sluice_client.errors import ConfigError, Interrupted
from sluice_core.envs.task import describe
from sluice_core.log_filter import hide_harmless_lines
from sluice_core.processes import cli
from sluice_core.processes.stopping import StopRequest
from sluice_core.runs import checkpoints, storage
from sluice_core.runs.resuming import check_policy_fits

_log = logging.getLogger("sluice")


def _define(flags: cli.Flags) -> None:
    flags.add_text("run_dir", "The folder of a training run.")
    flags.add_text("checkpoint", "latest (the default), best, a kept one's step, or its folder.")
    flags.add_text("output", "The .onnx file to write.")
    flags.add_text("saved_model", "The folder to write a TF-Agents policy to.")


def _run(flags: cli.Flags, stop: StopRequest) -> int:
    onnx, saved_model = (
        text and Path(text).expanduser() for text in (flags.output, flags.saved_model)
    )
    _check_targets(onnx, saved_model)
    checkpoint = checkpoints.choose(flags.folder(), flags.checkpoint)
    with hide_harmless_lines(), contextlib.ExitStack() as stack:
        # A live run may prune the checkpoint while TensorFlow is imported.
        copy = Path(stack.enter_context(tempfile.TemporaryDirectory())) / checkpoint.path.name
        checkpoint = checkpoints.verify(shutil.copytree(checkpoint.path, copy))
        task = describe(checkpoint.config())
        check_policy_fits(checkpoint, task)
        with importing_tensorflow(), unshadowed():
            from learner.saving.export import Export
        export = Export(task, checkpoint)
        staged = {}
        for final, write in ((onnx, export.write_onnx), (saved_model, export.write_saved_model)):
            if final:
                staged[final] = final.with_name(
                    f"{storage.STAGING_PREFIX}{os.getpid()}-{final.name}"
                )
                stack.callback(_remove, staged[final])
                with storage.saving(final):
                    final.parent.mkdir(parents=True, exist_ok=True)
                    write(staged[final])
        if stop.is_set():
            raise Interrupted
        for final, path in staged.items():
            with storage.saving(final):
                storage.sync(path)
                if path.is_dir() and final.exists():
                    storage.remove_folder(final)
                path.replace(final)
    for final in staged:
        _log.info("Wrote step %d to %s. It takes %s, and acts as the checkpoint does.",
                  checkpoint.state["env_steps"], final, " and ".join(export.names))  # fmt: skip
    return 0


def _check_targets(onnx: Path | None, saved_model: Path | None) -> None:
    if not onnx and not saved_model:
        raise ConfigError("Give --output=FILE.onnx, --saved_model=FOLDER, or both.")
    if onnx and (onnx.suffix.lower() != ".onnx" or onnx.is_dir()):
        raise ConfigError(
            f"--output must be an .onnx file, not {onnx}. For a folder, use --saved_model."
        )
    if saved_model and saved_model.exists():
        ours = {"assets", "fingerprint.pb", "policy_specs.pbtxt", "saved_model.pb", "variables"}
        names = set(os.listdir(saved_model)) if saved_model.is_dir() else {saved_model.name}
        if not saved_model.name or not saved_model.is_dir() or names - ours:
            raise ConfigError(f"--saved_model: {saved_model} holds other files. Give a new folder.")
    if onnx and saved_model and saved_model.resolve() in onnx.resolve().parents:
        raise ConfigError("--output lies inside --saved_model. Put it beside that folder.")


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()


COMMAND = cli.Command(
    "Writes a run's policy as ONNX or a SavedModel, and checks it.", _define, _run
)
