"""`python -m actors`."""

import contextlib
import itertools
import json
import logging
import tempfile

from sluice_client.errors import ConfigError
from sluice_client.network.shards import Shards
from sluice_core.config import loader
from sluice_core.config.schema import Config
from sluice_core.envs.task import describe
from sluice_core.monitoring import prometheus
from sluice_core.processes import children, cli
from sluice_core.processes.stopping import StopRequest
from sluice_core.runs import checkpoints
from sluice_core.runs.resuming import check_policy_fits

from . import inference
from .actor import Actor

_log = logging.getLogger("sluice")


def _define(flags: cli.Flags) -> None:
    flags.add_config("num_actors", "flush_interval", "seed", "connect_timeout")
    flags.add_servers()
    flags.add_metrics_port()
    flags.add_switch("inference_only", "Print each episode's return as JSON, and write nothing.")
    flags.add_text("run_dir", "With --inference_only and no server: the run whose policy acts.")
    flags.add_text("episodes", "With --inference_only: stop after this many.")


def _run(flags: cli.Flags, stop: StopRequest) -> int:
    if flags.inference_only:
        return _infer(flags, stop)
    if flags.run_dir or flags.episodes:
        raise ConfigError(
            "--run_dir and --episodes go with --inference_only. Add it, or drop them."
        )
    config, address = flags.load_config(), flags.address()
    task = describe(config)
    if config.actors.count > 1:
        return _supervise(config, address, flags.metrics(), stop)
    with Shards(address.split(",")) as shards:
        actor = Actor(task, shards, stop)
        with prometheus.serving(flags.metrics(), actor.figures):
            actor.collect()
    return 0


def _supervise(
    config: Config, address: str, metrics: prometheus.Endpoint | None, stop: StopRequest
) -> int:
    with tempfile.NamedTemporaryFile("w", suffix=".yaml", encoding="utf-8") as file:
        file.write(loader.to_yaml(config))
        file.flush()
        arguments = [f"--config={file.name}", f"--server_address={address}", "--num_actors=1"]
        group = [
            children.Child(
                f"actor {i}",
                "actors",
                arguments + prometheus.flags_for_child(metrics, i),
                config,
                _log.info,
            )
            for i in range(config.actors.count)
        ]
        try:
            while not stop.wait(0.1) and children.failure_code(group) is None:
                for child in group:
                    child.poll()
                if all(child.exit_code is not None for child in group):
                    break
        finally:
            children.stop_all(group, children.ACTOR_STOP_SECONDS)
    return children.failure_code(group) or (stop.exit_code if stop.is_set() else 0)


def _infer(flags: cli.Flags, stop: StopRequest) -> int:
    if bool(flags.run_dir) == bool(flags.server_address):
        raise ConfigError("--inference_only takes either --run_dir or --server_address. Give one.")
    if flags.num_actors not in (None, "1"):
        raise ConfigError(
            "--inference_only runs one process. Drop --num_actors, and raise "
            "actors.envs_per_actor or start more with other seeds."
        )
    output = cli.reserve_stdout()
    with contextlib.ExitStack() as stack:
        if flags.run_dir:
            checkpoint = checkpoints.require_latest(flags.folder())
            task = describe(flags.load_config(checkpoint.config_path))
            check_policy_fits(checkpoint, task)
            episodes = inference.episodes(task, task.make_policy(checkpoint.policy()), stop)
        else:
            task = describe(flags.load_config())
            shards = stack.enter_context(Shards(flags.address().split(",")))
            episodes = inference.live_episodes(task, shards, stop)
        stack.callback(episodes.close)
        for episode in itertools.islice(episodes, flags.count("episodes")):
            line = json.dumps({"return": episode.total_reward, "steps": episode.steps})
            print(line, file=output, flush=True)
    return 0


COMMAND = cli.Command("Runs actors that collect experience for a replay server.", _define, _run)
