"""Command lines and configs that were written for the release keep working."""

import json
import re
import shutil

import pytest

from tests.released.readings import DATA, recorded
from tests.support import processes

SERVER_FLAGS = "config set run_dir port listen keep_serving metrics_port"
ACTORS_FLAGS = (
    "config set server_address num_actors flush_interval seed connect_timeout metrics_port "
    "inference_only run_dir episodes"
)
LEARNER_FLAGS = (
    "config set server_address run_dir max_steps num_actors seed connect_timeout metrics_port"
)
# By what follows `python -m`.
FLAGS = {
    "replay_server": SERVER_FLAGS,
    "actors": ACTORS_FLAGS,
    "learner": LEARNER_FLAGS,
    "sluice server": SERVER_FLAGS,
    "sluice actors": ACTORS_FLAGS,
    "sluice learner": LEARNER_FLAGS,
    "sluice train": (
        "config set run_dir num_actors flush_interval max_steps seed fresh metrics_port"
    ),
    "sluice eval": "run_dir checkpoint policy episodes video seed set json",
    "sluice export": "run_dir checkpoint output saved_model",
    "sluice status": "server_address watch seconds connect_timeout json",
    "sluice plot": "run_dir output",
    "sluice inspect": "run_dir json",
    "sluice export-replay": "run_dir output format",
    "sluice import-replay": "dataset config set run_dir server_address connect_timeout again",
    "sluice slurm": (
        "config set run_dir num_actors flush_interval max_steps seed listen shards gpus cpus "
        "memory time partition job_name sbatch dry_run"
    ),
    "sluice doctor": "config set server_address json",
    "sluice health": "server_address",
}
CONFIGS = recorded("configs")
PRESETS = [name for name in CONFIGS if not name.startswith("bare_")]


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_has_all_its_flags(user, command):
    text = user.run_python("-m", *command.split(), "--help").stdout
    assert set(re.findall(r"--(?:\[no\])?(\w+)", text)) >= set(FLAGS[command].split())


@pytest.mark.parametrize(
    ("line", "values"),
    [
        (
            "--max_steps=1e4 --num_actors=1.0 --flush_interval=auto --seed=1_0",
            (10000, 1, "auto", 10),
        ),
        (
            "--max_steps 20_000 -num_actors=+1 --flush_interval AUTO --seed=0x10",
            (20000, 1, "auto", 16),
        ),
        ("--max_steps=2.5E3 --flush_interval=1e1 --seed=3 --set seed=4 --fresh", (2500, 2, 10, 3)),
        ("--max_steps=1 --max_steps=5000 --seed=010 --metrics_port= --nofresh", (5000, 2, 100, 10)),
        ("--set=seed=1 --set=seed=2 --set learner.max_steps=1e4 --fresh=false", (10000, 2, 100, 2)),
    ],
)
def test_train_reads_each_spelling_of_its_values(user, line, values):
    config = user.resolved_config(DATA / "configs/bare_ppo.yaml", *line.split())
    max_steps, actor_count, flush_interval, seed = values
    assert config["learner"]["max_steps"] == max_steps
    assert config["actors"]["count"] == actor_count
    assert config["actors"]["flush_interval"] == flush_interval
    assert config["seed"] == seed


@pytest.mark.parametrize(
    ("line", "episodes"),
    [
        ("--run_dir=sac --policy= --video= --json", 10),
        ("--run_dir sac --checkpoint=3_20 --episodes=1_2 --seed=1e1 --json=true", 12),
        ("--run_dir= --checkpoint= --policy=ppo.onnx --episodes=2.0 --set seed=1 -json", 2),
        ("--flagfile=flags.txt --episodes=1e0 --json", 1),
    ],
)
def test_eval_reads_each_spelling_of_its_values(user, line, episodes):
    user.copy("sac")
    user.copy("ppo.onnx")
    (user.folder / "flags.txt").write_text("--run_dir=sac\n")
    report = json.loads(user.run("eval", *line.split()).stdout)
    assert report["episodes"] == episodes


def test_inference_prints_a_line_for_each_episode_of_a_released_run(user):
    user.copy("dqn")
    flags = ("--run_dir=dqn", "--server_address=", "--num_actors=1", "--episodes=1_000")
    lines = user.run("actors", "--inference_only", *flags).stdout.splitlines()
    assert len(lines) == 1000
    assert set(json.loads(lines[0])) >= {"return", "steps"}


def test_slurm_puts_each_flag_in_the_batch_script(user):
    line = (
        "--config=ppo_cartpole --set=agent.epochs=3 --run_dir=job --num_actors=3.0 --seed=7 "
        "--flush_interval=auto --max_steps=1e4 --listen=all --shards=2e0 --gpus=1.0 --cpus=1_2 "
        "--memory=16G --time=1:30:00 --partition=long --job_name=mine --sbatch=--account=lab "
        "--sbatch=actor:--qos=low --dry_run"
    )
    script = user.run("slurm", *line.split()).stdout.replace('"', "")
    options = (
        "--ntasks=3 --ntasks=2 --gres=gpu:1 --cpus-per-task=12 --mem=16G --time=1:30:00 "
        "--partition=long --job-name=mine --account=lab --qos=low"
    )
    assert set(script.split()) >= set(options.split())


def test_slurm_takes_empty_flags_for_their_defaults(user):
    flags = ("--listen=", "--time=", "--partition=", "--job_name=")
    slurm = user.run("slurm", "--config=ppo_cartpole", "--run_dir=job", "--dry_run", *flags)
    script = slurm.stdout.replace('"', "")
    assert "--job-name=sluice" in script
    assert "--time" not in script


def test_plot_draws_released_runs_into_its_default_file(user):
    user.copy("sac")
    user.copy("ppo")
    user.run("plot", "--run_dir=sac,ppo", "--output=")
    assert (user.folder / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "written"),
    [
        ("--output=steps --format=numpy", "steps"),
        ("--output=steps.npz --format=", "steps.npz"),
        ("--output=steps-v0 --format=minari", "steps-v0/data/metadata.json"),
    ],
)
def test_export_replay_writes_the_format_that_is_asked_for(user, line, written):
    user.copy("sac")
    user.run("export-replay", "--run_dir=sac", *line.split())
    assert (user.folder / written).is_file()


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("health", 1),
        ("status --no_such_flag", 2),
        ("status --connect_timeout=1e0 --watch", 3),
        (
            "actors --config=ppo_cartpole --num_actors=1 --connect_timeout=0.2 "
            "--run_dir= --episodes=",
            3,
        ),
        ("learner --config=ppo_cartpole --run_dir=new --num_actors=1e0 --connect_timeout=2e-1", 3),
    ],
)
def test_a_command_without_its_server_exits_with_the_released_code(user, line, code):
    address = f"--server_address=127.0.0.1:{processes.free_ports(1)}"
    command = user.finish(*line.split(), address)
    assert command.wait() == code, command.output


def test_inspect_exits_with_3_and_names_the_problem_in_a_damaged_released_run(user):
    user.copy("sac")
    latest = user.folder / recorded("sac")["inspect"]["checkpoints"][-1]["path"]
    shutil.copy(latest / "config.yaml", latest / "arrays.npz")
    inspect = user.finish("inspect", "--run_dir=sac", "--json")
    assert inspect.wait() == 3
    assert "arrays.npz" in json.loads(inspect.stdout)["problems"][0]


def settings(config, prefix=""):
    """A config as a dict from dotted keys to values."""
    flat = {}
    entries = config.items() if isinstance(config, dict) else enumerate(config)
    for key, value in entries:
        if isinstance(value, dict | list) and value:
            flat |= settings(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


@pytest.mark.parametrize("name", CONFIGS)
def test_a_released_config_resolves_to_the_same_value_for_every_key(user, name):
    path = DATA / "configs" / f"{name}.yaml"
    current = settings(user.resolved_config(path, "--set=replay.check_memory=false"))
    released = settings(CONFIGS[name])
    del released["version"]
    assert {key: current.get(key, "missing") for key in released} == released


def test_every_released_preset_is_still_known_by_its_name(user):
    script = (
        "import sys, sluice\n"
        "for name in sys.argv[1:]:\n"
        "    try:\n"
        "        sluice.ReplayServer(name).close()\n"
        "    except sluice.SluiceError as error:\n"
        "        assert 'check_memory' in str(error), error\n"
    )
    user.run_python("-c", script, "item_tables", *PRESETS)
