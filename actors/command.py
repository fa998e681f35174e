"""The command that runs actors: `sluice actors`, or `python -m actors`."""

import contextlib
import itertools
import json

from sluice_client.errors import ConfigError
from sluice_client.network.shards import Shards
from sluice_core.envs.task import make_task
from sluice_core.monitoring import prometheus
from sluice_core.processes import cli, config_flags, flag_types
from sluice_core.processes.flags import Flags
from sluice_core.processes.stdout import reserve_stdout
from sluice_core.processes.stopping import StopRequest
from sluice_core.resuming import check_policy_fits
from sluice_core.runs import checkpoints

from . import inference
from .actor import Actor
from .supervisor import supervise_actors


def _define(flags: Flags) -> None:
    config_flags.add_config(flags, "num_actors", "flush_interval", "seed", "connect_timeout")
    flags.add_server_addresses()
    flags.add_metrics_port()
    flags.add_switch("inference_only", "Print each episode's return as JSON, and write nothing.")
    flags.add(
        "run_dir",
        flag_types.absolute_path,
        "With --inference_only and no server: the run whose policy acts.",
    )
    flags.add("episodes", flag_types.count, "With --inference_only: stop after this many.")


def _run(flags: Flags, stop: StopRequest) -> int:
    if flags.inference_only:
        return _run_inference(flags, stop)
    if flags.run_dir or flags.episodes:
        raise ConfigError(
            "--run_dir and --episodes go with --inference_only. Add it, or drop them."
        )
    config = config_flags.load_config(flags)
    addresses = flags.required("server_address")
    task = make_task(config)
    if config.actors.count > 1:
        return supervise_actors(config, addresses, flags.metrics_port, stop)
    with Shards(addresses) as shards:
        actor = Actor(task, shards, stop)
        with prometheus.serving(flags.metrics_port, actor.figures):
            actor.collect()
    return 0


def _run_inference(flags: Flags, stop: StopRequest) -> int:
    """Prints a line of JSON for each episode of a checkpoint's policy, or of a live run's."""
    if bool(flags.run_dir) == bool(flags.server_address):
        raise ConfigError("--inference_only takes either --run_dir or --server_address. Give one.")
    if flags.num_actors not in (None, 1):
        raise ConfigError(
            "--inference_only runs one process. Drop --num_actors, and raise "
            "actors.envs_per_actor or start more with other seeds."
        )
    episode_limit = flags.optional("episodes")
    results = reserve_stdout()
    with contextlib.ExitStack() as stack:
        if flags.run_dir:
            checkpoint = checkpoints.require_latest(flags.run_dir)
            task = make_task(config_flags.load_config(flags, fallback=checkpoint.config_path))
            check_policy_fits(checkpoint, task)
            episodes = inference.episodes(task, task.make_policy(checkpoint.policy()), stop)
        else:
            task = make_task(config_flags.load_config(flags))
            shards = stack.enter_context(Shards(flags.server_address))
            episodes = inference.live_episodes(task, shards, stop)
        stack.callback(episodes.close)
        for episode in itertools.islice(episodes, episode_limit):
            line = json.dumps({"return": episode.total_reward, "steps": episode.steps})
            print(line, file=results, flush=True)
    return 0


COMMAND = cli.Command("Runs actors that collect experience for a replay server.", _define, _run)
