"""`sluice plot`."""

import os
from pathlib import Path

from sluice.plots import curves
from sluice_client.errors import ConfigError
from sluice_core.processes import cli
from sluice_core.processes.stopping import StopRequest
from sluice_core.runs import storage

_FORMATS = ("png", "svg", "pdf")


def _define(flags: cli.Flags) -> None:
    flags.add_text("run_dir", "A run's folder, which may be live, or several with commas.")
    flags.add_text("output", "A .png, .svg or .pdf file, which is replaced (default plot.png).")


def _run(flags: cli.Flags, stop: StopRequest) -> int:
    names = [flags.run_dir] if flags.folder().is_dir() else flags.run_dir.split(",")
    run_dirs = list(dict.fromkeys(Path(os.path.abspath(os.path.expanduser(n))) for n in names))
    output = Path(flags.output or "plot.png").expanduser()
    if (file_format := output.suffix[1:].lower()) not in _FORMATS:
        raise ConfigError(f"--output must end in .png, .svg or .pdf, but it is {output}.")
    if output.is_dir() or not output.parent.is_dir():
        raise ConfigError(f"--output must be a file in a folder that exists, but it is {output}.")
    runs = dict(zip(_labels(run_dirs), map(curves.read, run_dirs), strict=True))
    from sluice.plots import figure

    picture = figure.render(runs, file_format)
    if stop.is_set():
        return stop.exit_code
    storage.write_atomically(output, picture)
    print(f"Wrote {output}.")
    return 0


def _labels(run_dirs: list[Path]) -> list[str]:
    """The shortest ends of the paths that tell the runs apart."""
    depth = 1
    while len({path.parts[-depth:] for path in run_dirs}) < len(run_dirs):
        depth += 1
    ends = (Path(*path.parts[-depth:]) for path in run_dirs)
    return [os.fsencode(end).decode(errors="backslashreplace") for end in ends]


COMMAND = cli.Command("Plots the return and throughput of runs.", _define, _run)
