"""The `sluice` command."""

import difflib
import importlib
import importlib.metadata
import signal
import sys

from . import _roles

# Each is imported only when it runs, so help answers at once.
_COMMANDS = {
    "train": (".train", "Train on this machine, with a server, actors and a learner"),
    "eval": (".evaluate", "Report the mean return of a run's latest checkpoint"),
    "status": (".status", "Show the tables, actors and learner of a server"),
    "inspect": (".inspection", "Check a run folder, with no server"),
    "server": ("replay_server.command", "Run a replay server"),
    "actors": ("actors.command", "Run actors"),
    "learner": ("learner.command", "Run a learner"),
}


def _usage() -> str:
    lines = [f"  {name:9}{summary}" for name, (_, summary) in _COMMANDS.items()]
    return "\n".join(
        [
            "Usage: sluice COMMAND [flags]",
            "",
            *lines,
            "",
            "`sluice COMMAND --help` lists its flags.",
        ]
    )


def main() -> None:
    name, *arguments = sys.argv[1:] or [""]
    if name in ("-h", "--help", "help"):
        print(_usage())
        return
    if name == "--version":
        print(importlib.metadata.version("sluice-rl"))
        return
    if name not in _COMMANDS:
        close = difflib.get_close_matches(name, _COMMANDS, n=1)
        problem = f"{name!r} is not a command. " if name else "Give a command. "
        print(
            problem + (f"Did you mean {close[0]}?" if close else f"\n{_usage()}"), file=sys.stderr
        )
        sys.exit(2)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # There is nothing to save while importing.
    from sluice_core import cli

    where = _COMMANDS[name][0]
    module = importlib.import_module(where, "sluice") if where[0] == "." else _roles.load(where)
    cli.main(f"sluice {name}", module.COMMAND, arguments)
