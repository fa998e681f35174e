"""`sluice status`, which shows a live run's tables, actors and learner."""

import json
from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.live import Live

from sluice.status import view
from sluice.status.reading import Reading, take_reading
from sluice.status.report import compare
from sluice.status.watch import watch
from sluice_client.errors import Interrupted
from sluice_client.network.shards import Shards
from sluice_client.waiting import retry, server_wait
from sluice_core.processes import cli
from sluice_core.processes.flags import Flags
from sluice_core.processes.stopping import StopRequest

# For how long rates are measured, unless --seconds is given.
_WINDOW_SECONDS = 2
_WATCH_WINDOW_SECONDS = 10


def _define(flags: Flags) -> None:
    flags.add_server_addresses()
    flags.add_count(
        "connect_timeout", "Whole seconds to wait for the server (default 5).", default=5
    )
    flags.add_switch("watch", "Show it again every second, until the run ends or Ctrl-C.")
    flags.add_count(
        "seconds",
        f"Measure rates over this long (default {_WINDOW_SECONDS}; {_WATCH_WINDOW_SECONDS} with "
        "--watch; not at all with --json alone).",
    )
    flags.add_switch("json", "Print one JSON object, or with --watch one a line.")


def _run(flags: Flags, stop: StopRequest) -> int:
    console = Console(highlight=False)
    with Shards(flags.required("server_address"), quiet=True) as shards:

        def read() -> Reading:
            wait = server_wait(shards.address, flags.connect_timeout, stop)
            return retry(lambda: take_reading(shards), wait)

        first = read()
        if flags.watch:
            reports = watch(first, read, flags.seconds or _WATCH_WINDOW_SECONDS, stop)
            _show_each(reports, console, as_json=flags.json)
            return 0
        last = first
        if flags.seconds or not flags.json:
            if stop.wait(flags.seconds or _WINDOW_SECONDS):
                raise Interrupted
            last = read()
    report = compare(first, last)
    if flags.json:
        print(json.dumps(report))
    else:
        console.print(view.render(report))
    return 0


def _show_each(reports: Iterable[dict[str, Any]], console: Console, *, as_json: bool) -> None:
    """Prints reports as they come. On a terminal, each takes the place of the one before."""
    if as_json:
        for report in reports:
            print(json.dumps(report), flush=True)
    elif console.is_terminal:
        with Live(console=console, auto_refresh=False) as live:
            for report in reports:
                live.update(view.render(report), refresh=True)
    else:
        for report in reports:
            console.print(view.render(report), "")


COMMAND = cli.Command(
    "Shows the tables, actors and learner of a run, and what holds it back.",
    _define,
    _run,
    saves_at_stop=False,
)
