"""`sluice export`, which writes a run's policy as ONNX or as a SavedModel."""

import os
from pathlib import Path

from sluice.policy_export import export_policy
from sluice_client.errors import ConfigError
from sluice_core.processes import cli, flag_types
from sluice_core.processes.flags import Flags
from sluice_core.processes.stopping import StopRequest
from sluice_core.runs import checkpoints

_SAVED_MODEL_PARTS = {
    "assets",
    "fingerprint.pb",
    "policy_specs.pbtxt",
    "saved_model.pb",
    "variables",
}


def _define(flags: Flags) -> None:
    flags.add("run_dir", flag_types.absolute_path, "The folder of a training run.")
    flags.add_text("checkpoint", "latest (the default), best, a kept one's step, or its folder.")
    flags.add("output", flag_types.absolute_path, "The .onnx file to write.")
    flags.add("saved_model", flag_types.absolute_path, "The folder to write a TF-Agents policy to.")


def _run(flags: Flags, stop: StopRequest) -> int:
    _check_targets(flags.output, flags.saved_model)
    checkpoint = checkpoints.choose(flags.required("run_dir"), flags.checkpoint)
    export_policy(checkpoint, stop, onnx=flags.output, saved_model=flags.saved_model)
    return 0


def _check_targets(onnx: Path | None, saved_model: Path | None) -> None:
    if not onnx and not saved_model:
        raise ConfigError("Give --output=FILE.onnx, --saved_model=FOLDER, or both.")
    if onnx and (onnx.suffix.lower() != ".onnx" or onnx.is_dir()):
        raise ConfigError(
            f"--output must be an .onnx file, not {onnx}. For a folder, use --saved_model."
        )
    if saved_model and saved_model.exists() and not _is_safe_to_replace(saved_model):
        raise ConfigError(f"--saved_model: {saved_model} holds other files. Give a new folder.")
    if onnx and saved_model and saved_model.resolve() in onnx.resolve().parents:
        raise ConfigError("--output lies inside --saved_model. Put it beside that folder.")


def _is_safe_to_replace(path: Path) -> bool:
    """Returns whether this is a folder, other than `.` or `/`, with at most an earlier export."""
    if path in (Path.cwd(), path.parent) or not path.is_dir():
        return False
    return set(os.listdir(path)) <= _SAVED_MODEL_PARTS


COMMAND = cli.Command(
    "Writes a run's policy as ONNX or a SavedModel, and checks it.", _define, _run
)
