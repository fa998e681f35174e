"""`sluice train`, which runs a server, actors and a learner on this machine."""

import logging
from pathlib import Path

import msgspec

from replay_server.store import sizing
from sluice.local_run import completion, folder, seeds
from sluice.local_run.supervisor import supervise_run
from sluice_client.errors import ConfigError
from sluice_core.config.schema import Config
from sluice_core.config.to_replay_spec import buffer_spec
from sluice_core.envs import goals
from sluice_core.envs.task import Task, make_task
from sluice_core.processes import cli, config_flags, flag_types
from sluice_core.processes.flags import Flags
from sluice_core.processes.stopping import StopRequest
from sluice_core.runs import run_folder, saved_tuning

_log = logging.getLogger("sluice")


def _define(flags: Flags) -> None:
    config_flags.add_config(flags, "num_actors", "flush_interval", "max_steps", "seed")
    flags.add(
        "seeds",
        flag_types.seeds,
        "Train these seeds in turn, such as 0,1,2, each in a folder seed-N under --run_dir.",
        allow_empty=False,
    )
    flags.add(
        "run_dir", flag_types.absolute_path, "The run's folder. An earlier run in it resumes."
    )
    flags.add_switch("fresh", "Start over. The earlier run moves to a folder inside its own.")
    flags.add_metrics_port()


def _run(flags: Flags, stop: StopRequest) -> int:
    chosen_seeds = flags.seeds or (seeds.saved_seeds(flags.run_dir) if flags.run_dir else [])
    if chosen_seeds:
        return _train_seeds(flags, chosen_seeds, stop)
    saved_config = flags.run_dir / run_folder.CONFIG if flags.run_dir else None
    task = _checked_task(_load_config(flags, flags.run_dir, saved_config))
    run_dir = flags.required("run_dir")
    folder.check_can_claim(run_dir, task, fresh=flags.fresh)
    with folder.claimed_run_folder(run_dir, task.config, fresh=flags.fresh) as config_file:
        _end_tuning_if_overridden(flags, run_dir)
        return supervise_run(task.config, config_file, run_dir, flags.metrics_port, stop)


def _train_seeds(flags: Flags, chosen_seeds: list[int], stop: StopRequest) -> int:
    """Checks every seed's folder, then claims them all, and only then trains the first.

    So a refusal changes nothing, and a stop leaves each seed with a config to resume from.
    """
    parent = flags.required("run_dir")
    _refuse_single_seed(flags)
    seeds.check_holds_no_run(parent)
    run_dirs = {seed: run_folder.of_seed(parent, seed) for seed in chosen_seeds}
    configs = {}
    for seed, run_dir in run_dirs.items():
        config = _load_config(flags, run_dir, seeds.saved_config(parent, seed))
        configs[seed] = msgspec.structs.replace(config, seed=seed)
        folder.check_can_claim(run_dir, _checked_task(configs[seed]), fresh=flags.fresh)

    with seeds.claimed_folders(parent, configs, fresh=flags.fresh) as config_files:
        for run_dir in run_dirs.values():
            _end_tuning_if_overridden(flags, run_dir)

        def train(seed: int) -> int:
            config = configs[seed]
            run_dir = run_dirs[seed]
            if completion.is_complete(run_dir, config):
                _log.info(
                    "It has finished already, so no changed setting applies to it. "
                    "Raise --max_steps to train further, or use --fresh to start over."
                )
                return 0
            return supervise_run(config, config_files[seed], run_dir, flags.metrics_port, stop)

        return seeds.train_in_turn(parent, chosen_seeds, train, stop)


def _refuse_single_seed(flags: Flags) -> None:
    if not config_flags.is_overridden(flags, "seed"):
        return
    if flags.seeds:
        raise ConfigError("--seeds gives each run its seed, so drop --seed or --set=seed.")
    raise ConfigError(
        f"{flags.run_dir} holds a run for each of several seeds. "
        "Use --seeds in place of --seed, or choose another --run_dir."
    )


def _load_config(flags: Flags, run_dir: Path | None, saved_config: Path | None) -> Config:
    resumed_dir = None if flags.fresh else run_dir
    return config_flags.load_run_config(flags, resumed_dir, saved_config)


def _checked_task(config: Config) -> Task:
    task = make_task(config)
    buffer = buffer_spec(config, goals.longest_episode(config))
    sizing.plan_blocks(buffer, task.layout)  # Refuses a replay that would not fit.
    return task


def _end_tuning_if_overridden(flags: Flags, run_dir: Path) -> None:
    """An interval on the command line beats the one that `sluice tune` gave an earlier start."""
    if config_flags.is_overridden(flags, "actors.flush_interval"):
        saved_tuning.remove(run_dir)


COMMAND = cli.Command("Trains on this machine, with a server, actors and a learner.", _define, _run)
