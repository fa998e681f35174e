import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sluice_client.errors import ConfigError
from sluice_core.config import key_types, loader, yaml_text
from sluice_core.config.loader import Override
from tests.support.processes import ROOT

CLEAN = """\
env:
  id: Pendulum-v1
agent:
  type: sac
  learning_rate: 0.0003
replay:
  capacity_steps: 1000000
  save: true
learner:
  max_steps: 100000
"""


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides):
        path = tmp_path / "sac.yaml"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return loader.load(path, [Override(*o.split("=", 1)) for o in overrides])

    return load


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("0.0003", "3e-4").replace("1000000", "1e6").replace("100000\n", "100_000\n"),
        CLEAN.replace("0.0003", "'3E-4'").replace("1000000", '"1_000_000"'),
        CLEAN.replace("true", "Yes").replace("sac", "SAC"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-16"),
        ("# réglages\n" + CLEAN).encode("cp1252"),
        CLEAN.replace("\n", " \t\n\t\n"),
        CLEAN.replace(": ", ":\u00a0"),
        "---\n" + CLEAN + "actors:\n  # count: 3\n",
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(load, text):
    assert load(text) == load(CLEAN)
    assert type(load(text).replay.capacity_steps) is int


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("learning_rate", "lerning_rate", r"5: agent.lerning_rate .* mean agent.learning_rate\?"),
        ("learning_rate", "flush_interval", r"5: agent.flush_interval .* actors.flush_interval\?"),
        ("learning_rate", "gae_lambda", "5: agent.gae_lambda .* another agent.type"),
        ("learner:", "lerner:", r"9: lerner .* mean learner\?"),
        ("0.0003", "fast", "5: agent.learning_rate must be a number, .* 'fast'"),
        ("0.0003", ".nan", "5: agent.learning_rate must be a number"),
        ("0.0003", "true", "5: agent.learning_rate must be a number"),
        ("0.0003", "-1", "5: agent.learning_rate must be more than 0"),
        ("0.0003", "", "5: agent.learning_rate .* empty"),
        ("100000\n", "1.5\n", "10: learner.max_steps must be a whole number"),
        ("100000\n", "100,000\n", "10: learner.max_steps .* such as 100_000"),
        ("type: sac", "type: td3", "4: agent.type must be one of ppo, sac"),
        ("  type: sac\n", "", "3: agent.type is missing"),
        ("  id: Pendulum-v1\n", "  kwargs: {}\n", "1: env.id is missing"),
        ("save: true", "capacity_steps: 5", "8: replay.capacity_steps is already set on line 7"),
        ("  save", "\tsave", "8: .* Use spaces, not tabs"),
        ("1000000", "999", r"7: replay.warmup_steps \(1000\) .* replay.capacity_steps \(999\)"),
        ("1000000", "99\n  warmup_steps: 0", r"7: agent.batch_size \(256\) .* replay.capacity_st"),
        ("type: sac", "type: ppo", "8: replay.save is true, but each block is read once"),
        ("save: true", "read_once: true", "8: replay.read_once must be false"),
        ("save: true", "tables: {inbox: {max_size: 1}}", "8: replay.tables.inbox .* Rename"),
        (
            "save: true",
            "tables: {t: {max_size: 1, rate_limiter: {min_size: 2}}}",
            "8: replay.tables.t.rate_limiter.min_size .* replay.tables.t.max_size",
        ),
        ("env:", "version: 2\nenv:", "1: version is 2, .* Upgrade"),
        ("0.0003", "!!python/object/apply:os.getpid []", "5: this is not valid YAML"),
    ],
)
def test_a_mistake_is_refused_with_the_file_the_line_the_key_and_the_fix(load, old, new, message):
    with pytest.raises(ConfigError, match="sac.yaml:" + message):
        load(CLEAN.replace(old, new))


def test_a_ppo_batch_larger_than_its_rollout_names_both_keys():
    with pytest.raises(ConfigError, match=r"--set: agent.batch_size .* agent.rollout_steps"):
        loader.load("ppo_cartpole", [Override("agent.batch_size", "1e5")])


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# " + "x" * 200_000, "131072 bytes"),
        ("a: " + "[" * 50_000, "20 levels"),
        ("a: " + "[\n" * 50_000, "20 levels"),
        ("a: " + "[" * 25 + "]" * 25, "20 levels"),
        ("a: &a [*a]", "20 levels"),
        (BOMB, "20000 values"),
        ("", "is empty"),
        ("- a list", "must be a section"),
    ],
    ids=["size", "unclosed", "unclosed lines", "deep", "recursive", "aliases", "empty", "list"],
)
def test_limits_are_stated_when_they_refuse(load, text, message):
    with pytest.raises(ConfigError, match=message):
        load(text)


def test_a_value_may_be_nested_as_deep_as_the_limit_and_no_deeper():
    assert yaml_text.parse("[" * 20 + "1" + "]" * 20, "a.yaml").value
    with pytest.raises(ConfigError, match="20 levels"):
        yaml_text.parse("[" * 21 + "1" + "]" * 21, "a.yaml")


@settings(max_examples=300)
@given(at=st.integers(0, len(CLEAN)), junk=st.text("[]{}:&*!|>'\"%@,?-_ \n\t0.e\0<=~é", max_size=6))
def test_a_mangled_file_loads_or_is_refused_but_never_crashes(load, at, junk):
    try:
        assert load(CLEAN[:at] + junk + CLEAN[at:]).version == 1
    except ConfigError as error:
        assert "sac.yaml" in str(error)


def test_overrides_set_any_key_and_the_last_one_wins(load):
    config = load(CLEAN, "seed=1", "seed=2", "env.kwargs.g=9.0", "agent.hidden_sizes=[3, 4]")
    assert (config.seed, config.env.kwargs, config.agent.hidden_sizes) == (2, {"g": 9.0}, (3, 4))


@pytest.mark.parametrize("name", loader.presets())
def test_a_saved_config_reads_back_the_same(load, name):
    odd = "{text: '1e3: # é', day: 2020-01-01, yes: 'no', small: 1e-7, most: .inf}"
    config = loader.load(name, [Override("env.id", "A-v0"), Override("env.kwargs", odd)])
    assert load(loader.to_yaml(config)) == config


def test_an_override_reaches_into_a_list(load):
    assert load(
        CLEAN, "agent.hidden_sizes=[3, 4]", "agent.hidden_sizes.1=9"
    ).agent.hidden_sizes == (3, 9)


def test_a_misspelt_preset_gets_a_suggestion():
    with pytest.raises(ConfigError, match="Did you mean ppo_cartpole"):
        loader.load("ppo_cartpol")


def test_every_key_is_documented():
    documented = set(re.findall(r"`([\w.]+)`", (ROOT / "docs/config.md").read_text()))
    assert {".".join(key) for key in key_types.all_keys()} <= documented


def test_an_override_leaves_a_section_that_shares_an_alias_as_it_is(load):
    text = "replay:\n  tables:\n    a: &shared {max_size: 5}\n    b: *shared\n"
    tables = load(text, "replay.tables.a.max_size=9").replay.tables
    assert (tables["a"].max_size, tables["b"].max_size) == (9, 5)


def test_a_preset_is_hidden_by_a_file_of_its_name_but_not_by_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    preset = loader.load("ppo_cartpole")
    (tmp_path / "ppo_cartpole").mkdir()
    assert loader.load("ppo_cartpole") == loader.load("ppo_cartpole.yaml") == preset
    (tmp_path / "ppo_cartpole.yaml").write_text("seed: 7")
    assert loader.load("ppo_cartpole.yaml").seed == 7
