"""`sluice train`, which runs a server, actors and a learner on this machine."""

from replay_server.store import choice
from sluice.local_run.folder import claimed_run_folder
from sluice.local_run.supervisor import supervise_run
from sluice_core.config.to_replay_spec import buffer_spec
from sluice_core.envs.task import make_task
from sluice_core.processes import cli, config_flags, flag_types
from sluice_core.processes.flags import Flags
from sluice_core.processes.stopping import StopRequest
from sluice_core.runs import run_folder


def _define(flags: Flags) -> None:
    config_flags.add_config(flags, "num_actors", "flush_interval", "max_steps", "seed")
    flags.add(
        "run_dir", flag_types.absolute_path, "The run's folder. An earlier run in it resumes."
    )
    flags.add_switch("fresh", "Start over. The earlier run moves to a folder inside --run_dir.")
    flags.add_metrics_port()


def _run(flags: Flags, stop: StopRequest) -> int:
    saved_config = flags.run_dir / run_folder.CONFIG if flags.run_dir else None
    resumed_dir = None if flags.fresh else flags.run_dir
    config = config_flags.load_run_config(flags, resumed_dir, saved_config)
    task = make_task(config)
    choice.plan_blocks(buffer_spec(config), task.layout)  # Refuses a replay that would not fit.
    run_dir = flags.required("run_dir")
    with claimed_run_folder(run_dir, task, fresh=flags.fresh) as config_file:
        return supervise_run(config, config_file, run_dir, flags.metrics_port, stop)


COMMAND = cli.Command("Trains on this machine, with a server, actors and a learner.", _define, _run)
