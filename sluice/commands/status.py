"""`sluice status`."""

import collections
import contextlib
import json
from collections.abc import Callable

from rich.console import Console
from rich.live import Live

from sluice.status import report as status_report
from sluice.status import view
from sluice.status.reading import Reading, take_reading
from sluice_client.errors import Interrupted, WaitTimeout
from sluice_client.network.shards import Shards
from sluice_client.waiting import retry, server_wait
from sluice_core.processes import cli
from sluice_core.processes.stopping import StopRequest

_WATCH_WINDOW_SECONDS = 10


def _define(flags: cli.Flags) -> None:
    flags.add_servers()
    flags.add_text("connect_timeout", "Whole seconds to wait for the server (default 5).")
    flags.add_switch("watch", "Show it again every second, until the run ends or Ctrl-C.")
    flags.add_text("seconds", "Measure rates over this long (default 2; 10 with --watch; "
                   "not at all with --json alone).")  # fmt: skip
    flags.add_switch("json", "Print one JSON object, or with --watch one a line.")


def _run(flags: cli.Flags, stop: StopRequest) -> int:
    patience, seconds = flags.count("connect_timeout") or 5, flags.count("seconds")
    console = Console(highlight=False)
    with Shards(flags.address().split(","), quiet=True) as shards:

        def read() -> Reading:
            return retry(lambda: take_reading(shards), server_wait(shards.address, patience, stop))

        first = last = read()
        if flags.watch:
            window = seconds or _WATCH_WINDOW_SECONDS
            _watch(read, first, window, console, stop, as_json=flags.json)
            return 0
        if seconds or not flags.json:
            if stop.wait(seconds or 2):
                raise Interrupted
            last = read()
    report = status_report.compare(first, last)
    if flags.json:
        print(json.dumps(report))
    else:
        console.print(view.render(report))
    return 0


def _watch(
    read: Callable[[], Reading],
    first: Reading,
    window_seconds: int,
    console: Console,
    stop: StopRequest,
    *,
    as_json: bool,
) -> None:
    readings = collections.deque([first], maxlen=window_seconds + 1)
    in_place = console.is_terminal and not as_json
    with contextlib.ExitStack() as stack:
        live = stack.enter_context(Live(console=console, auto_refresh=False)) if in_place else None
        while not stop.wait(1.0):
            try:
                readings.append(read())
            except Interrupted:
                return
            except WaitTimeout:
                if any(server.stopping for server in readings[-1].servers.values()):
                    return
                raise
            report = status_report.compare(readings[0], readings[-1])
            if as_json:
                print(json.dumps(report), flush=True)
            elif live is not None:
                live.update(view.render(report), refresh=True)
            else:
                console.print(view.render(report), "")
            if report["learner"] and report["learner"]["status"] == "done":
                return


COMMAND = cli.Command(
    "Shows the tables, actors and learner of a run, and what holds it back.", _define, _run
)
