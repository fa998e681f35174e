"""`sluice plot`, which draws the metrics of runs to a file."""

import os
from pathlib import Path

from sluice.plots import grouping, metrics
from sluice_client.errors import ConfigError
from sluice_core.processes import cli, flag_types
from sluice_core.processes.flags import Flags
from sluice_core.processes.stopping import StopRequest
from sluice_core.runs import storage

_FORMATS = ("png", "svg", "pdf")


def _define(flags: Flags) -> None:
    flags.add(
        "run_dir",
        flag_types.folders,
        "A run's folder, which may be live, or a folder of runs. Several have commas between.",
    )
    flags.add(
        "metric",
        flag_types.names,
        "The metrics to draw, with commas. With train/ or eval/ before it, a metric is drawn only "
        "from training or evaluation (default mean_return, any success_rate, steps_per_second).",
    )
    flags.add(
        "x_axis",
        flag_types.one_of("steps", "updates", "time"),
        "steps (the default), updates, or time for the wall-clock time of training.",
        default="steps",
    )
    flags.add(
        "band",
        flag_types.one_of("stderr", "std", "range"),
        "The band around the mean of seeds: stderr (the default), std or range.",
        default="stderr",
    )
    flags.add_switch("separate", "Draw each run in a folder of runs, and not the mean of seeds.")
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

    groups = grouping.read_groups(run_dirs, flags.x_axis, separate=flags.separate)
    chosen = metrics.choose(flags.metric, [run.curves for group in groups for run in group.runs])
    from sluice.plots import figure  # It needs Matplotlib, which is an optional extra.

    picture = figure.render(groups, chosen, flags.x_axis, flags.band, file_format)
    if stop.is_set():
        return stop.exit_code
    storage.write_atomically(output, picture)
    print(f"Wrote {output}.")
    return 0


COMMAND = cli.Command(
    "Plots the metrics of runs, with seeds as a mean and a band.",
    _define,
    _run,
    saves_at_stop=False,
)
