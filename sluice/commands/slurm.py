"""`sluice slurm`, which submits a run to Slurm."""

import logging
import os

import msgspec

from sluice.slurm import part_order, resources, script, variables
from sluice.slurm.submit import submit
from sluice_client.errors import ConfigError
from sluice_core.config.schema import Config
from sluice_core.envs.task import make_task
from sluice_core.processes import cli, config_flags, flag_types
from sluice_core.processes.flags import Flags
from sluice_core.processes.launch_folder import LAUNCH_FOLDER
from sluice_core.processes.stdout import reserve_stdout
from sluice_core.processes.stopping import StopRequest
from sluice_core.resuming import starting_points
from sluice_core.runs import run_folder, storage

_log = logging.getLogger("sluice")


def _define(flags: Flags) -> None:
    config_flags.add_config(flags, "num_actors", "flush_interval", "max_steps", "seed")
    flags.add(
        "run_dir",
        flag_types.absolute_path,
        "The run's folder, which every node sees. An earlier run resumes.",
    )
    flags.add(
        "listen",
        flag_types.one_of("loopback", "all"),
        "loopback (the default) for one node, or all to spread the roles.",
        default="loopback",
    )
    flags.add_count("shards", "With --listen=all: replay servers (default 1).", default=1)
    flags.add_count("gpus", "GPUs on the learner's node.")
    flags.add_count("cpus", "CPUs on the learner's node (default: enough for its roles).")
    flags.add(
        "memory",
        resources.parse_memory_size,
        "Memory on the learner's node, such as 16G.",
        allow_empty=False,
    )
    flags.add_text("time", "The time limit, as sbatch takes it.")
    flags.add_text("partition", "The partition.")
    flags.add_text("job_name", f"The job's name (default {resources.DEFAULT_JOB_NAME}).")
    flags.add_repeated(
        "sbatch",
        resources.parse_extra_option,
        "[ROLE:]--option[=value], any other option of sbatch",
    )
    flags.add_switch("dry_run", "Print the batch script, and submit nothing.")


def _run(flags: Flags, stop: StopRequest) -> int:
    results = reserve_stdout()
    run_dir = flags.required("run_dir")
    config = config_flags.load_run_config(flags, run_dir, run_dir / run_folder.CONFIG)
    if flags.gpus:
        config = _require_gpu(config)
    task = make_task(config)
    starting_points(run_dir, task, quiet=True)  # Refuses a run that could not resume.

    options = resources.options_by_role(_job_request(flags), task)
    for warning in part_order.carry_over_warnings(options):
        _log.warning("%s", warning)
    batch_script = script.render(config, run_dir, LAUNCH_FOLDER, options)
    if flags.dry_run:
        print(batch_script, end="", file=results, flush=True)
        return 0

    with storage.saving(run_dir):
        run_dir.mkdir(parents=True, exist_ok=True)  # Slurm does not make its log's folder.
    job_id = submit(batch_script, variables.for_sbatch(os.environ))
    _log.info("Submitted job %s. Its output will be in %s.", job_id, run_dir / script.LOG)
    print(job_id, file=results, flush=True)
    return 0


def _require_gpu(config: Config) -> Config:
    """Sets `learner.device`, as a job that holds GPUs must not silently fall back to the CPU."""
    if config.learner.device == "cpu":
        raise ConfigError("--gpus is given, but learner.device is cpu. Drop one of them.")
    learner = msgspec.structs.replace(config.learner, device="gpu")
    return msgspec.structs.replace(config, learner=learner)


def _job_request(flags: Flags) -> resources.JobRequest:
    return resources.JobRequest(
        job_name=flags.job_name,
        spread=flags.listen == "all",
        shards=flags.shards,
        cpus=flags.cpus,
        gpus=flags.gpus,
        memory=flags.memory,
        time=flags.time,
        partition=flags.partition,
        extra_options=flags.sbatch,
        default_options=variables.default_options(os.environ),
    )


COMMAND = cli.Command("Submits a run to Slurm, and prints the job's id.", _define, _run)
