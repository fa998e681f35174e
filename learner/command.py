"""`python -m learner`."""

import logging
import warnings

from sluice_core import cli, environments, run_folder, storage
from sluice_core.stopping import StopRequest

from .coordinator import Coordinator


def _define(flags: cli.Flags) -> None:
    flags.add_config("max_steps", "num_actors", "seed", "connect_timeout")
    flags.add_text("server_address", "The replay server, as HOST:PORT.")
    flags.add_text("run_dir", "The folder for checkpoints and metrics. An earlier run resumes.")


def _run(flags: cli.Flags, stop: StopRequest) -> int:
    config, address, run_dir = flags.load_config(), flags.address(), flags.folder()
    task = environments.describe(config)
    with storage.locked(run_dir / run_folder.LEARNER_LOCK, "learner"):
        resumed, initial = run_folder.starting_points(run_dir, task)
        if stop.supervised:  # The server is starting too, so waiting for it first would waste time.
            _import_run()
        with Coordinator(task, address, stop) as coordinator:
            _import_run()(task, run_dir, coordinator, resumed, initial).train()
    return 0


def _import_run() -> type:
    """TensorFlow takes seconds to import, so every refusal that can comes before it."""
    logging.getLogger("tensorflow").addFilter(lambda record: record.levelno >= logging.ERROR)
    warnings.filterwarnings("ignore", category=SyntaxWarning)  # TF-Agents', with no bytecode.
    from .run import Run

    return Run


COMMAND = cli.Command("Trains an agent on the experience in a replay server.", _define, _run)
