"""`sluice inspect`, which reports what a run's folder holds and whether any of it is damaged."""

import json
from typing import Any

from sluice.inspection import inspect_run
from sluice_client.errors import DataError
from sluice_core.processes import cli, flag_types
from sluice_core.processes.flags import Flags
from sluice_core.processes.stopping import StopRequest


def _define(flags: Flags) -> None:
    flags.add("run_dir", flag_types.path, "The folder of a run, which may be live.")
    flags.add_switch("json", "Print one JSON object.")


def _run(flags: Flags, stop: StopRequest) -> int:
    report = inspect_run(flags.required("run_dir"))
    print(json.dumps(report) if flags.json else _as_text(report))
    return 0 if report["ok"] else DataError.exit_code


def _as_text(report: dict[str, Any]) -> str:
    lines = [
        f"{report['env_steps']:,} steps and {report['updates']:,} updates at the latest checkpoint"
    ]
    for checkpoint in report["checkpoints"]:
        lines.append(f"checkpoint: {checkpoint['path']}")
    if report["best"]:
        lines.append(f"best checkpoint: {report['best']}")
    lines.append(f"replay: {_journal_size(report['replay'])}")
    for name, journal in report["buffers"].items():
        lines.append(f"buffer {name}: {_journal_size(journal)}")
    for name, weights in report["weights"].items():
        lines.append(f"weights {name}: version {weights['version']:,}, {weights['bytes']:,} bytes")
    for snapshot in report["snapshots"]:
        items = sum(table["items"] for table in snapshot["tables"].values())
        lines.append(f"snapshot: {snapshot['path']}, {items:,} items")
    for path in report["set_aside"]:
        lines.append(f"set aside earlier: {path}")
    for problem in report["problems"]:
        lines.append(f"DAMAGED: {problem}")
    if report["ok"]:
        lines.append("Every checksum matches.")
    return "\n".join(lines)


def _journal_size(journal: dict[str, Any]) -> str:
    segments = "1 segment" if journal["segments"] == 1 else f"{journal['segments']} segments"
    size = f"{journal['steps']:,} steps, {journal['bytes']:,} bytes, {segments}"
    if journal["archived_steps"]:
        size += f", and {journal['archived_steps']:,} of those steps in the archive"
    return size


COMMAND = cli.Command(
    "Reads a run folder with no server, and checks every checksum.",
    _define,
    _run,
    saves_at_stop=False,
)
