"""The spellings that each kind of key takes, and those that msgspec alone would let through."""

import enum
import re
import types

import numpy as np
import pytest

from sluice_client.errors import ConfigError
from sluice_core.config import loader
from sluice_core.config.schema import ReplayConfig


class Name(enum.StrEnum):
    TYPE = "type"
    SAC = "sac"


def load_with(key, value):
    values = {"env": {"id": "A-v0"}, "agent": {"type": "sac"}}
    *section_names, name = key.split(".")
    section = values
    for section_name in section_names:
        section = section.setdefault(section_name, {})
    section[name] = value
    return loader.load(values)


@pytest.mark.parametrize(
    ("key", "given", "wanted"),
    [
        ("seed", 1e4, 10_000),
        ("seed", 1e18, 10**18),
        ("seed", 2**63 - 1, 2**63 - 1),
        ("seed", " +1_000 ", 1000),
        ("seed", np.int64(3), 3),
        ("agent.gamma", 1, 1.0),
        ("agent.gamma", ".5", 0.5),
        ("agent.gamma", np.float32(0.5), 0.5),
        ("agent.target_entropy", "none", None),
        ("agent.activation", " ELU ", "elu"),
        ("agent.hidden_sizes", ["1e1", 2.0], (10, 2)),
        ("actors.flush_interval", "Auto", "auto"),
        ("actors.flush_interval", "1e2", 100),
        ("replay.save", "OFF", False),
        ("replay.save", np.True_, True),
        ("replay.tables", None, {}),
        ("learner.init_from", "none", "none"),
        ("env.id", " B-v0 ", "B-v0"),
        ("env.kwargs", {"a": (" 1", "yes", np.inf)}, {"a": [" 1", "yes", np.inf]}),
    ],
)
def test_a_value_is_read_as_its_keys_type(key, given, wanted):
    value = load_with(key, given)
    for name in key.split("."):
        value = getattr(value, name)
    assert value == wanted
    assert type(value) is type(wanted)


def test_names_may_be_enums_or_numpys_strings():
    assert load_with("agent", {Name.TYPE: Name.SAC, np.str_("n_step"): 4}).agent.n_step == 4


@pytest.mark.parametrize(
    ("key", "given", "expected"),
    [
        ("seed", True, "a whole number, such as 100_000 or 1e5, but it is True"),
        ("seed", "1.5", "a whole number, such as 100_000 or 1e5, but it is '1.5'"),
        ("seed", 2**63, "at most 9223372036854775807"),
        ("seed", "-1e0", "at least 0, but it is -1."),
        ("agent.tau", 0, "more than 0, but it is 0.0"),
        ("connect_timeout_seconds", 2e9, "at most 1000000000, but it is 2000000000.0"),
        ("agent.target_entropy", np.nan, "a number"),
        ("agent.learning_rate", np.inf, "a number"),
        ("agent.gamma", "inf", "a number"),
        ("agent.target_entropy", "null", "a number"),
        ("agent.hidden_sizes", {1, 2}, "a list, such as [64, 64]"),
        ("agent.activation", "gelu", "one of tanh, relu, elu"),
        ("agent.type", np.array([1, 2]), "one of ppo, sac"),
        ("actors.flush_interval", "often", "a whole number or auto"),
        ("actors.flush_interval", 0, "at least 1"),
        ("replay.save", 1, "true or false"),
        ("env.id", " ", "text, but it is ' '"),
        ("env.id", 3, "text"),
        ("env.wrappers", "ClipAction", "a list, each entry after a dash"),
        ("env.kwargs", {1: 2}, "a section of `name: value` lines"),
        ("env.kwargs.a", {1: 2}, "a section of `name: value` lines"),
        ("env.kwargs.a", b"x", "text, a number, true, false, a list or a section"),
        ("env", np.float64(2), "a section, such as {id: …, kwargs: …}"),
        ("replay", {1: 2}, "a section of `name: value` lines"),
        ("replay", ReplayConfig(), "a section, such as"),
        ("replay", types.MappingProxyType({}), "a section, such as"),
    ],
)
def test_a_value_of_another_kind_is_refused_with_what_its_key_takes(key, given, expected):
    with pytest.raises(ConfigError, match=re.escape(f"config: {key} must be {expected}")):
        load_with(key, given)


@pytest.mark.parametrize(
    ("key", "given", "message"),
    [
        ("replay.tables", {"a": {"max_size": 1}, "b": {"max_size": 0}}, "tables.b.max_size must"),
        ("replay.tables", {"a": None}, "replay.tables.a.max_size is missing"),
        ("agent.hidden_sizes", [8, 0], "agent.hidden_sizes.1 must be at least 1"),
        ("env.kwargs", {"a": [0, {"b": {1}}]}, "env.kwargs.a.1.b must be text"),
        ("replay", {"save": 1, "zzz": 1}, "replay.zzz is not a known key"),
        ("agent.zzz", 1, "agent.zzz is not a known key. The keys here are type, "),
    ],
)
def test_an_error_names_the_innermost_key(key, given, message):
    with pytest.raises(ConfigError, match=message):
        load_with(key, given)


def test_a_long_value_is_shortened_in_the_error():
    with pytest.raises(ConfigError, match=r"but it is 'x{76}\.\.\.\.$"):
        load_with("seed", "x" * 200)
