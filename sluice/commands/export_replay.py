"""`sluice export-replay`, which writes a run's saved replay as a dataset."""

from sluice.datasets.exporting import export_dataset
from sluice_client.wire.tables import TRAINING_TABLE
from sluice_core.processes import cli, flag_types
from sluice_core.processes.flags import Flags
from sluice_core.processes.stopping import StopRequest
from sluice_core.server_image import require_full_installation


def _define(flags: Flags) -> None:
    flags.add(
        "run_dir",
        flag_types.folders,
        "A run's folder, which may be live, or its shards' with commas.",
    )
    flags.add_text("buffer", f"The name of the buffer to export (default {TRAINING_TABLE}).")
    flags.add(
        "output",
        flag_types.absolute_path,
        "The new dataset: a folder for Minari, a file for NumPy.",
    )
    flags.add(
        "format",
        flag_types.one_of("minari", "numpy"),
        "minari or numpy (default: numpy if --output ends in .npz).",
    )


def _run(flags: Flags, stop: StopRequest) -> int:
    run_dirs = flags.required("run_dir")
    output = flags.required("output")
    default_format = "numpy" if output.suffix == ".npz" else "minari"
    file_format = flags.format or default_format
    if file_format == "minari":
        require_full_installation("Minari's format", "give an --output that ends in .npz")
    buffer = TRAINING_TABLE if flags.buffer is None else flags.buffer
    written = export_dataset(run_dirs, buffer, output, file_format, stop)
    if written.is_rows:
        print(f"Wrote {written.steps:,} rows to {output}. {written.episodes:,} end an episode.")
    else:
        print(f"Wrote {written.steps:,} steps in {written.episodes:,} episodes to {output}.")
    return 0


COMMAND = cli.Command(
    "Writes saved replay as a Minari or NumPy dataset, with no server.", _define, _run
)
