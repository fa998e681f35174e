"""`sluice inspect`: reads a run folder and checks every checksum, without changing it."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from replay_server.durability import identity, journal_files, snapshot_files
from replay_server.store import block_priorities
from sluice_client.errors import ConfigError, DataError
from sluice_core.processes import cli
from sluice_core.processes.stopping import StopRequest
from sluice_core.runs import checkpoints, run_folder, storage


def _define(flags: cli.Flags) -> None:
    flags.add_text("run_dir", "The folder of a run, which may be live.")
    flags.add_switch("json", "Print one JSON object.")


def _run(flags: cli.Flags, stop: StopRequest) -> int:
    report = read(flags.folder())
    print(json.dumps(report) if flags.json else _describe(report))
    return 0 if report["ok"] else DataError.exit_code


def read(run_dir: Path) -> dict[str, Any]:
    replay = run_dir / run_folder.REPLAY
    if not replay.is_dir() and not (run_dir / checkpoints.FOLDER).is_dir():
        raise ConfigError(f"{run_dir} holds no checkpoints and no replay. Give a run's folder.")
    problems: list[str] = []
    saved = _verified(lambda: checkpoints.paths(run_dir), checkpoints.VERSION, problems)
    best = _verified(lambda: checkpoints.best_paths(run_dir), checkpoints.VERSION, problems)
    snapshots = _verified(
        lambda: snapshot_files.paths(replay / snapshot_files.FOLDER),
        snapshot_files.VERSION,
        problems,
    )
    records = {
        replay / block_priorities.FILE: block_priorities.VERSION,
        replay / identity.FILE: identity.VERSION,
        run_dir / run_folder.STARTS: run_folder.STARTS_VERSION,
    }
    for path in filter(Path.exists, records):
        try:
            storage.read_record(path, records[path])
        except DataError as error:
            problems.append(str(error))
    latest = saved[-1][1]["state"] if saved else {"env_steps": 0, "updates": 0}
    return {
        "env_steps": latest["env_steps"],
        "updates": latest["updates"],
        "checkpoints": [{"path": str(p), "env_steps": m["state"]["env_steps"]} for p, m in saved],
        "best": str(best[-1][0]) if best else None,
        "replay": _journal(replay, problems),
        "snapshots": [{"path": str(p), "tables": m["tables"]} for p, m in snapshots],
        "set_aside": sorted(map(str, [*run_dir.glob("*/damaged/*"), *replay.glob("*/damaged/*")])),
        "problems": problems,
        "ok": not problems,
    }


def _verified(
    paths: Callable[[], Sequence[Path]], version: int, problems: list[str]
) -> list[tuple[Path, dict[str, Any]]]:
    found, seen = [], set()
    for _ in range(3):  # A live run may replace what was listed while it is being read.
        for path in (path for path in paths() if path not in seen):
            seen.add(path)
            try:
                found.append((path, storage.verify_folder(path, version)))
            except DataError as error:
                if path.exists():
                    problems.append(str(error))
    return found


def _journal(replay: Path, problems: list[str]) -> dict[str, Any]:
    segments: list[journal_files.Segment] = []
    total: int | None = 0
    if (replay / journal_files.FOLDER).is_dir():
        segments, total, damage = journal_files.survey(replay / journal_files.FOLDER)
        problems += damage
    return {
        "steps": sum(segment.steps for segment in segments),
        "bytes": sum(segment.bytes for segment in segments),
        "segments": len(segments),
        "total_steps": total,
    }


def _describe(report: dict[str, Any]) -> str:
    lines = [
        "{env_steps:,} steps and {updates:,} updates at the latest checkpoint".format(**report)
    ]
    lines += ["checkpoint: {path}".format(**checkpoint) for checkpoint in report["checkpoints"]]
    lines += [f"best checkpoint: {report['best']}"] if report["best"] else []
    lines.append(
        "replay: {steps:,} steps, {bytes:,} bytes, {segments} segments".format(**report["replay"])
    )
    for snapshot in report["snapshots"]:
        items = sum(table["items"] for table in snapshot["tables"].values())
        lines.append(f"snapshot: {snapshot['path']}, {items:,} items")
    lines += [f"set aside earlier: {path}" for path in report["set_aside"]]
    lines += [f"DAMAGED: {problem}" for problem in report["problems"]]
    return "\n".join([*lines, *(["Every checksum matches."] if report["ok"] else [])])


COMMAND = cli.Command(
    "Reads a run folder with no server, and checks every checksum.", _define, _run
)
