"""What each command makes of its command line."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors import command as actors
from replay_server import command as server
from sluice.commands import (
    doctor,
    evaluate,
    export_replay,
    health,
    import_replay,
    plot,
    slurm,
    status,
    train,
)
from sluice_client.errors import ConfigError
from sluice_core.config import loader
from sluice_core.monitoring.prometheus import Endpoint
from sluice_core.processes import config_flags, flag_types
from sluice_core.processes.flags import Flags

COMMANDS = {
    "actors": actors,
    "doctor": doctor,
    "eval": evaluate,
    "export-replay": export_replay,
    "health": health,
    "import-replay": import_replay,
    "plot": plot,
    "server": server,
    "slurm": slurm,
    "status": status,
    "train": train,
}


def parse(name, *arguments):
    flags = Flags()
    COMMANDS[name].COMMAND.define(flags)
    flags.parse(f"sluice {name}", arguments)
    return flags


def config_of(name, *arguments):
    return config_flags.load_config(parse(name, "--config=ppo_cartpole", *arguments))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("12", 12),
        ("+1", 1),
        ("1.0", 1),
        ("1e4", 10_000),
        ("2.5E3", 2500),
        ("20_000", 20_000),
        ("1_0e2", 1000),
        ("0x10", 16),
        ("0o10", 8),
        ("010", 10),
        (" 7 ", 7),
        ("'7'", 7),
        ("9223372036854775807", 2**63 - 1),
    ],
)
def test_a_whole_number_may_be_spelled_as_in_a_config_file(text, value):
    parsed = parse("train", f"--seed={text}").seed
    assert (type(parsed), parsed) == (int, value)
    assert config_of("train", f"--seed={text}") == config_of("train", f"--set=seed={text}")


@given(st.integers(0, 2**63 - 1), st.sampled_from(["{}", "{:_}", "{:#x}", "00{}"]))
def test_no_whole_number_is_rounded(value, spelling):
    assert flag_types.whole_number("--seed", spelling.format(value)) == value


@given(st.text("019_.e-+xo ['#:é", max_size=8))
def test_any_text_is_a_count_or_is_refused_by_the_flags_name(text):
    try:
        assert flag_types.count("--episodes", text) >= 1
    except ConfigError as error:
        assert str(error).startswith("--episodes must be ")


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("train --flush_interval=AUTO", "auto"),
        ("train --flush_interval=1e1", 10),
        ("train --run_dir=~/run", Path.home() / "run"),
        ("train --metrics_port=9000", Endpoint("127.0.0.1", 9000)),
        ("actors --connect_timeout=2e-1", 0.2),
        ("actors --connect_timeout=4", 4.0),
        ("actors --server_address=a:1,b:2,", ["a:1", "b:2"]),
        ("eval --episodes=1", 1),
        ("eval --episodes=1_2", 12),
        ("status --connect_timeout=1e0", 1),
        ("server --port=0", 0),
        ("server --port=065", 65),
        ("server --port=65535", 65535),
        ("server --listen=all", "all"),
        ("plot --run_dir=a,~/b", [Path.cwd() / "a", Path.home() / "b"]),
        ("train --run_dir=run", Path.cwd() / "run"),
        ("server --run_dir=run", Path.cwd() / "run"),
        ("actors --run_dir=run", Path.cwd() / "run"),
    ],
)
def test_a_flag_has_its_type_once_it_is_parsed(line, value):
    command, argument = line.split()
    name = argument.removeprefix("--").partition("=")[0]
    parsed = parse(command, argument)[name].value
    assert (type(parsed), parsed) == (type(value), value)


@pytest.mark.parametrize(
    ("command", "name", "default"),
    [
        ("train", "run_dir", None),
        ("train", "metrics_port", None),
        ("eval", "policy", None),
        ("eval", "video", None),
        ("actors", "server_address", None),
        ("actors", "episodes", None),
        ("import-replay", "server_address", None),
        ("export-replay", "format", None),
        ("server", "port", 8008),
        ("server", "listen", "loopback"),
        ("slurm", "listen", "loopback"),
        ("health", "server_address", "127.0.0.1:8008"),
        ("plot", "output", Path("plot.png")),
    ],
)
def test_an_empty_value_is_the_same_as_leaving_the_flag_out(command, name, default):
    assert parse(command)[name].value == default
    assert parse(command, f"--{name}=")[name].value == default


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("eval --episodes=0", "--episodes must be at least 1, but it is 0."),
        ("eval --episodes=1e16", "--episodes must be at most 1000000000000000"),
        ("eval --episodes=1.5", "--episodes must be a whole number, such as 100_000 or 1e5, but"),
        ("eval --episodes=", "--episodes must be a whole number, such as 100_000 or 1e5, but"),
        ("train --max_steps=", "--max_steps must be a whole number"),
        ("train --max_steps=true", "--max_steps must be a whole number"),
        ("train --max_steps=inf", "--max_steps must be a whole number"),
        ("train --max_steps=[1", "--max_steps must be a whole number"),
        ("train --flush_interval=fast", "--flush_interval must be a whole number or auto"),
        ("actors --connect_timeout=.nan", "--connect_timeout must be a number"),
        ("train --set=seed", "--set takes key=value"),
        ("train --set==1", "--set takes key=value"),
        ("train --metrics_port=http", "--metrics_port must be PORT or HOST:PORT"),
        ("server --port=65536", "--port must be a number from 0 to 65535"),
        ("server --port=-1", "--port must be a number from 0 to 65535"),
        ("server --listen=ALL", "--listen must be loopback or all, but it is 'ALL'."),
        ("export-replay --format=csv", "--format must be minari or numpy"),
        ("health --server_address=a:1,b:2", "'a:1,b:2' is not a server address"),
        ("import-replay --server_address=a:1,b:2", "--server_address names several shards"),
        ("slurm --memory=", "--memory must be a size such as 16G"),
        ("train extra", "Unexpected argument 'extra'. See `sluice train --help`."),
    ],
)
def test_a_wrong_value_is_refused_with_what_the_flag_takes(line, message):
    with pytest.raises(ConfigError) as refusal:
        parse(*line.split())
    assert str(refusal.value).startswith(message)


def test_an_unknown_flag_is_answered_with_a_similar_one_and_where_to_find_help():
    with pytest.raises(ConfigError, match=r"max_steps.*\nSee `sluice train --help`"):
        parse("train", "--max_step=5")


@pytest.mark.parametrize("arguments", [[], ["--run_dir="]])
def test_a_required_flag_that_is_missing_is_described(arguments):
    with pytest.raises(ConfigError, match=r"--run_dir is missing\. The run's folder"):
        parse("train", *arguments).required("run_dir")


def test_an_optional_flag_may_be_left_out_but_not_be_empty():
    assert parse("doctor").optional("server_address") is None
    with pytest.raises(ConfigError, match="--server_address is missing"):
        parse("doctor", "--server_address=").optional("server_address")


def test_a_folder_with_a_comma_in_its_name_is_one_folder(tmp_path):
    folder = tmp_path / "lr=1,seed=2"
    folder.mkdir()
    assert parse("plot", f"--run_dir={folder}").run_dir == [folder]


def test_each_shorthand_sets_its_key():
    arguments = ["--num_actors=3", "--flush_interval=7", "--seed=5", "--connect_timeout=1e-5"]
    config = config_of("actors", *arguments)
    assert (config.actors.count, config.actors.flush_interval) == (3, 7)
    assert (config.seed, config.connect_timeout_seconds) == (5, 1e-5)
    assert config_of("train", "--max_steps=9").learner.max_steps == 9


def test_a_shorthand_beats_set_and_a_later_set_beats_an_earlier_one():
    assert config_of("train", "--seed=3", "--set=seed=4").seed == 3
    assert config_of("train", "--set=seed=1", "--set=seed=2").seed == 2


def test_a_shorthand_that_is_out_of_bounds_is_refused_by_flag_and_key():
    with pytest.raises(ConfigError, match=r"--num_actors: actors\.count must be at least 1"):
        config_of("train", "--num_actors=0")


def test_a_saved_config_is_used_only_if_config_is_left_out(tmp_path):
    saved = tmp_path / "saved.yaml"
    saved.write_text(loader.to_yaml(config_of("train", "--seed=77")))
    resumed = config_flags.load_config(parse("train", "--max_steps=5"), fallback=saved)
    assert (resumed.seed, resumed.learner.max_steps) == (77, 5)
    named = config_flags.load_config(parse("train", "--config=ppo_cartpole"), fallback=saved)
    assert named.seed != 77
    with pytest.raises(ConfigError, match="--config is missing"):
        config_flags.load_config(parse("train", "--config="), fallback=saved)
    with pytest.raises(ConfigError, match="--config is missing"):
        config_flags.load_config(parse("train"), fallback=tmp_path / "absent.yaml")


def test_the_path_in_a_config_is_fixed_before_an_environment_can_change_folder():
    config = config_of("train", "--set=learner.init_from=earlier")
    assert config.learner.init_from == str(Path.cwd() / "earlier")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("eval", "run_dir"),
        ("eval", "video"),
        ("export-replay", "output"),
        ("import-replay", "run_dir"),
        ("slurm", "run_dir"),
    ],
)
def test_a_command_that_makes_an_environment_fixes_its_paths_first(command, name):
    assert parse(command, f"--{name}=here")[name].value == Path.cwd() / "here"
