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
    "export": (".export", "Write a run's policy as ONNX or a SavedModel"),
    "plot": (".plot", "Plot the return and throughput of runs"),
    "export-replay": (".export_replay", "Write saved replay as a Minari or NumPy dataset"),
    "import-replay": (".import_replay", "Fill replay from a Minari or NumPy dataset"),
    "slurm": (".slurm", "Submit a run to Slurm"),
    "doctor": (".doctor", "Check this machine and a server, and say how to fix each fault"),
    "health": (".health", "Exit 0 if a server has restored its replay and is serving"),
    "server": ("replay_server.command", "Run a replay server"),
    "actors": ("actors.command", "Run actors"),
    "learner": ("learner.command", "Run a learner"),
}


def _usage() -> str:
    lines = [f"  {name:15}{summary}" for name, (_, summary) in _COMMANDS.items()]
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
