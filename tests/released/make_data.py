"""Made `data/` with release 0.1.0. It must never be run again for this release.

The data stands for what users have on their disks. Made again, it would hold other steps, and made
by later code it would prove nothing. The script is kept to show where each file came from, and as a
model for the data of a later release.

It ran on a clean checkout of the release, RELEASE, under a host name that gives nothing away:

    PYTHONPATH=RELEASE unshare --uts sh -c \
        'hostname release && RELEASE/.venv/bin/python tests/released/make_data.py'
"""

import inspect
import json
import shutil
import socket
import sys
import tempfile
from pathlib import Path

import readings
from readings import DATA, WHEEL, Workspace

import sluice
from tests.support import processes

OFF_POLICY = {"hidden_sizes": [8], "batch_size": 16, "steps_per_update": 4, "learning_rate": 1e-2}
REPLAY = {"warmup_steps": 60, "capacity_steps": 10_000}
SMALL = {
    "actors": {"count": 1, "envs_per_actor": 2, "flush_interval": 16},
    "learner": {"max_steps": 320, "compile": False, "log_interval": 80, "keep_checkpoints": 2},
}
RUNS = {
    "sac": {
        "env": {"id": "released_envs:Steer-v0"},
        "agent": {"type": "sac", "updates_per_publish": 4, **OFF_POLICY},
        "replay": REPLAY,
        "actors": SMALL["actors"],
        "learner": SMALL["learner"] | {"eval_interval": 160, "eval_episodes": 2},
    },
    "dqn": {
        "env": {"id": "released_envs:Choose-v0"},
        "agent": {"type": "dqn", "updates_per_publish": 4, **OFF_POLICY},
        "replay": REPLAY | {"prioritized": True, "block_length": 16},
        **SMALL,
    },
    "ppo": {
        "env": {"id": "released_envs:Steer-v0"},
        "agent": {
            "type": "ppo",
            "hidden_sizes": [8],
            "learning_rate": 1e-2,
            "rollout_steps": 64,
            "batch_size": 32,
            "epochs": 2,
            "recurrent_size": 4,
            "recurrent_steps": 4,
        },
        **SMALL,
    },
    "pixels": {
        "env": {"id": "released_envs:Watch-v0", "frame_stack": 2},
        "agent": {"type": "sac", "encoder": "simple", "updates_per_publish": 4, **OFF_POLICY}
        | {"learning_rate": 1e-3},
        "replay": REPLAY,
        "actors": SMALL["actors"],
        "learner": SMALL["learner"] | {"max_steps": 160, "keep_checkpoints": 1},
    },
    "custom": {
        "env": {"id": "released_envs:Steer-v0"},
        "agent": {
            "type": "custom",
            "factory": "td3:make_agent",
            "kwargs": {"layers": [8], "learning_rate": 1e-3},
            "batch_size": 16,
            "steps_per_update": 4,
            "updates_per_publish": 4,
        },
        "replay": REPLAY,
        **SMALL,
    },
}
TABLES = {
    "uniform": {"max_size": 100},
    "ranked": {"max_size": 100, "sampler": "prioritized", "priority_exponent": 0.5},
}
# These set only what is required, so that every other key takes its default.
BARE_CONFIGS = {
    "bare_ppo": {"env": {"id": "CartPole-v1"}, "agent": {"type": "ppo"}},
    "bare_sac": {"env": {"id": "Pendulum-v1"}, "agent": {"type": "sac"}},
    "bare_dqn": {
        "env": {"id": "CartPole-v1"},
        "agent": {"type": "dqn"},
        "replay": {"tables": {"plain": {"max_size": 10}}},
    },
    "bare_custom": {
        "env": {"id": "Pendulum-v1"},
        "agent": {"type": "custom", "factory": "td3:make_agent"},
    },
}


def record(name, content):
    path = DATA / "recorded" / f"{name}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content, indent=1) + "\n")


def store(user, name):
    source = user.folder / name
    if source.is_dir():
        shutil.copytree(source, DATA / name, ignore=shutil.ignore_patterns("*.lock"))
    else:
        shutil.copy(source, DATA / name)


def write_config(path, config):
    path.write_text(json.dumps(config, indent=1) + "\n")


def make_wheel(user):
    source = user.folder / "source"
    ignore = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info")
    shutil.copytree(processes.ROOT, source, ignore=ignore)
    build = f"from setuptools import build_meta; build_meta.build_wheel({str(DATA)!r})"
    with processes.Process(sys.executable, "-c", build, cwd=source) as process:
        process.succeeds()
    assert WHEEL.exists()


def make_run(user, name):
    write_config(user.folder / "config.yaml", RUNS[name])
    user.run("train", "--config=config.yaml", f"--run_dir={name}")
    store(user, name)
    content = {"inspect": user.inspect(name), "eval": user.evaluate(f"--run_dir={name}")}
    if name == "sac":
        content["eval_best"] = user.evaluate("--run_dir=sac", "--checkpoint=best")
    if name != "ppo":
        content["exported_replay"] = readings.digests(user.exported_replay(name))
    if name not in ("ppo", "custom"):
        content["served_replay"] = user.served_replay(name)
    record(name, content)


def make_policy(user):
    user.copy("ppo")
    user.run("export", "--run_dir=ppo", "--output=ppo.onnx")
    store(user, "ppo.onnx")
    actions = readings.recurrent_actions(user.folder / "ppo.onnx")
    record("policy", {"eval": user.evaluate("--policy=ppo.onnx"), "actions": actions})


def make_datasets(user):
    user.copy("sac")
    for name in ("steer.npz", "steer-v0"):
        user.run("export-replay", "--run_dir=sac", f"--output={name}")
        store(user, name)
    config = "--config=sac/resolved_config.yaml"
    user.run("import-replay", "--dataset=steer.npz", config, "--run_dir=imported")
    store(user, "imported")
    arrays = readings.digests(user.exported_replay("imported"))
    record("imported", {"inspect": user.inspect("imported"), "exported_replay": arrays})


def make_snapshot(user):
    (user.folder / "tables").mkdir()
    write_config(user.folder / "tables/config.yaml", {"replay": {"tables": TABLES}})
    port = processes.free_ports(1)
    flags = ("--config=tables/config.yaml", "--run_dir=tables", f"--port={port}")
    with user.start("server", *flags) as server:
        server.says("Serving at")
        user.run_python("use_tables.py", f"127.0.0.1:{port}", 100, 0.5)
        items = user.run_python("use_tables.py", f"127.0.0.1:{port}", 200, 3).stdout
        assert readings.stop(server) == 0
    store(user, "tables")
    record("tables", {"inspect": user.inspect("tables"), "items": json.loads(items)})


def make_configs(user):
    shutil.copytree(processes.ROOT / "configs", DATA / "configs", dirs_exist_ok=True)
    for name, config in BARE_CONFIGS.items():
        write_config(DATA / "configs" / f"{name}.yaml", config)
    resolved = {}
    for path in sorted((DATA / "configs").iterdir()):
        if path.stem != "item_tables":  # It has no agent, so `sluice train` refuses it.
            resolved[path.stem] = user.resolved_config(path, "--set=replay.check_memory=false")
    record("configs", resolved)


def make_live_readings(user):
    user.copy("sac")
    port = processes.free_ports(3)
    flags = ("--run_dir=sac", "--max_steps=1e6", f"--metrics_port={port}")
    with user.start("train", *flags) as train:
        address = f"--server_address={train.address()}"
        processes.await_steps(train.address(), 1000)
        status = user.report("status", address, "--seconds=1")
        doctor = user.report("doctor", address)
        series = [sorted(readings.prometheus_series(port + offset)) for offset in range(3)]
        assert readings.stop(train) == 143
    content = {
        "status": sorted(readings.key_paths(status)),
        "doctor": sorted(readings.key_paths(doctor)),
        "doctor_checks": [check["check"] for check in doctor["checks"]],
        "prometheus": dict(zip(("server", "learner", "actor"), series, strict=True)),
    }
    record("live", content)


def make_signatures(user):
    signatures = {}
    for name in ("BlockObserver", "FlushingObserver", "ReplayServer", "SequenceStream"):
        signatures[name] = {}
        for member_name, member in vars(getattr(sluice, name)).items():
            if member_name.startswith("_") and member_name not in ("__init__", "__call__"):
                continue
            is_method = inspect.isfunction(member)
            signatures[name][member_name] = readings.parameters(member) if is_method else None
    record("signatures", signatures)


def main():
    assert socket.gethostname() == "release", "Writers' names would hold this host's name."
    assert not WHEEL.exists(), "The data of this release exists, and must not be made again."
    steps = [(make_run, name) for name in RUNS]
    steps += [(make_policy,), (make_datasets,), (make_snapshot,), (make_configs,)]
    steps += [(make_live_readings,), (make_signatures,), (make_wheel,)]
    for make, *arguments in steps:
        with tempfile.TemporaryDirectory() as folder:
            make(Workspace(Path(folder)), *arguments)


if __name__ == "__main__":
    main()
