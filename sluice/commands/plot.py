"""`sluice plot`, which draws the return and throughput of runs to a file."""

import os
from pathlib import Path

from sluice.plots import curves
from sluice.plots.labels import run_labels
from sluice_client.errors import ConfigError
from sluice_core.processes import cli, flag_types
from sluice_core.processes.flags import Flags
from sluice_core.processes.stopping import StopRequest
from sluice_core.runs import storage

_FORMATS = ("png", "svg", "pdf")


def _define(flags: Flags) -> None:
    flags.add(
        "run_dir", flag_types.folders, "A run's folder, which may be live, or several with commas."
    )
    flags.add(
        "output",
        flag_types.path,
        "A .png, .svg or .pdf file, which is replaced (default plot.png).",
        default=Path("plot.png"),
    )


def _run(flags: Flags, stop: StopRequest) -> int:
    absolute_dirs = [Path(os.path.abspath(folder)) for folder in flags.required("run_dir")]
    run_dirs = list(dict.fromkeys(absolute_dirs))  # Each once, in the order given.
    output = flags.output
    file_format = output.suffix.removeprefix(".").lower()
    if file_format not in _FORMATS:
        raise ConfigError(f"--output must end in .png, .svg or .pdf, but it is {output}.")
    if output.is_dir() or not output.parent.is_dir():
        raise ConfigError(f"--output must be a file in a folder that exists, but it is {output}.")

    runs = {}
    for label, run_dir in zip(run_labels(run_dirs), run_dirs, strict=True):
        runs[label] = curves.read(run_dir)
    from sluice.plots import figure  # It needs Matplotlib, which is an optional extra.

    picture = figure.render(runs, file_format)
    if stop.is_set():
        return stop.exit_code
    storage.write_atomically(output, picture)
    print(f"Wrote {output}.")
    return 0


COMMAND = cli.Command("Plots the return and throughput of runs.", _define, _run)
