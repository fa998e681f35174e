"""`sluice status`."""

import json
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from sluice_core import cli, control
from sluice_core.blocks import NORMALIZATION_TABLE, TRAINING_TABLE
from sluice_core.connection import Connection
from sluice_core.stopping import StopRequest
from sluice_core.waiting import retry, server_wait


def _define(flags: cli.Flags) -> None:
    flags.add_text("server_address", "The replay server, as HOST:PORT.")
    flags.add_text("connect_timeout", "Whole seconds to wait for the server (default 5).")
    flags.add_switch("json", "Print one JSON object.")


def _run(flags: cli.Flags, stop: StopRequest) -> int:
    address = flags.address()
    wait = server_wait(address, flags.count("connect_timeout") or 5, stop)
    with Connection(address) as connection:
        report = retry(lambda: read(connection), wait)
    if flags.json:
        print(json.dumps(report))
    else:
        _print(report)
    return 0


def read(connection: Connection) -> dict[str, Any]:
    sizes = {name: table.size for name, table in connection.tables().items()}
    has_blocks = control.SERVER_STATE in sizes
    server = control.read_server(connection) if has_blocks else None
    learner = control.read_learner(connection) if has_blocks else None
    steps = {TRAINING_TABLE: 0, NORMALIZATION_TABLE: 0} | server.table_steps if server else {}
    return {
        "tables": {
            name: {"items": sizes[name], "steps": steps.get(name)}
            for name in sorted(sizes)
            if not has_blocks or name not in control.CONTROL_TABLES
        },
        "restoring": has_blocks and server is None,
        "total_steps": server and server.total_steps,
        "durable_steps": server and server.durable_steps,
        "mean_return": server and server.mean_return,
        "actors": [
            {"name": writer.name, "envs": writer.envs, "steps": writer.steps}
            for writer in (server.writers.values() if server else ())
            if writer.alive
        ],
        "learner": learner
        and {
            name: getattr(learner, name) for name in ("status", "env_steps", "max_steps", "updates")
        },
    }


def _print(report: dict[str, Any]) -> None:
    table = Table("table", "items", "steps", box=None, pad_edge=False)
    for name, counts in report["tables"].items():
        table.add_row(Text(name), *("-" if n is None else f"{n:,}" for n in counts.values()))
    Console().print(table)
    if report["restoring"]:
        print("The server is restoring its replay.")
    for actor in report["actors"]:
        print("{name}: {envs} environments, {steps:,} steps".format(**actor))
    if report["learner"] is not None:
        line = "learner: {status}, {env_steps:,} of {max_steps:,} steps, {updates:,} updates"
        print(line.format(**report["learner"]))
    if report["mean_return"] is not None:
        print(f"mean return of the latest episodes: {report['mean_return']:,.1f}")


COMMAND = cli.Command("Shows the tables, actors and learner of a server.", _define, _run)
