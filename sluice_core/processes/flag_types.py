"""The types that flags can have.

Each is a function that takes a flag's name, such as "--episodes", and its text. It returns the
value, or raises a `ConfigError` that says what the flag takes. They stand in for absl's own
parsers, which refuse spellings that users rely on, such as `1e4` for a whole number.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sluice_client.errors import ConfigError
from sluice_client.network.addresses import check_address, split_addresses
from sluice_core.config import key_types, mistakes, spelling, yaml_text
from sluice_core.monitoring.prometheus import Endpoint
from sluice_core.validation import MAX_COUNT

FlagType = Callable[[str, str], Any]

_MAX_PORT = 65_535
_MAX_PORT_DIGITS = 5
_MAX_SEED = 2**63 - 1


def number(flag: str, text: str) -> float:
    """Parses a finite number, spelled in any way that a config file may spell it."""
    return _parse_number(flag, text, float)


def whole_number(flag: str, text: str) -> int:
    """Parses a whole number, such as `20_000`, `1e4`, `1.0` or `0x10`. `010` is ten."""
    return _parse_number(flag, text, int)


def whole_number_or_auto(flag: str, text: str) -> int | str:
    """Parses a whole number, or the word `auto` in capitals or not."""
    if key_types.as_word(_read_yaml(text)) == "auto":
        return "auto"
    try:
        return whole_number(flag, text)
    except ConfigError:
        raise _refusal(flag, "a whole number or auto", text) from None


def count(flag: str, text: str) -> int:
    """Parses a whole number of at least 1."""
    value = whole_number(flag, text)
    if value < 1:
        raise _refusal(flag, "at least 1", value)
    if value > MAX_COUNT:
        raise _refusal(flag, f"at most {MAX_COUNT}", value)
    return value


def count_or_auto(flag: str, text: str) -> int | str:
    """Parses a whole number of at least 1, or the word `auto`."""
    return "auto" if whole_number_or_auto(flag, text) == "auto" else count(flag, text)


def seeds(flag: str, text: str) -> list[int]:
    """Parses different seeds, with commas between."""
    try:
        values = [whole_number(flag, part) for part in text.split(",")]
    except ConfigError:
        raise _refusal(flag, "whole numbers with commas between, such as 0,1,2", text) from None
    if not all(0 <= value <= _MAX_SEED for value in values):
        raise _refusal(flag, f"numbers from 0 to {_MAX_SEED}", text)
    if len(set(values)) < len(values):
        raise _refusal(flag, "a list that has each seed once", text)
    return values


def port(flag: str, text: str) -> int:
    """Parses a TCP port, in decimal digits. 0 stands for any free port."""
    if not text.isdecimal() or len(text) > _MAX_PORT_DIGITS or int(text) > _MAX_PORT:
        raise _refusal(flag, f"a number from 0 to {_MAX_PORT}", text)
    return int(text)


def one_of(*choices: str) -> FlagType:
    """Returns the type of a flag that takes exactly one of these words."""

    def choice(flag: str, text: str) -> str:
        if text not in choices:
            raise _refusal(flag, " or ".join(choices), text)
        return text

    return choice


def names(flag: str, text: str) -> list[str]:
    """Parses names with commas between."""
    return [name.strip() for name in text.split(",")]


def path(flag: str, text: str) -> Path:
    """Parses a path. It expands `~`, which a shell does not do after `--flag=`.

    A command that makes an environment needs `absolute_path` instead.
    """
    return Path(os.path.expanduser(text))


def absolute_path(flag: str, text: str) -> Path:
    """Parses a path so that it still means the same place after an environment's `os.chdir`."""
    return path(flag, text).absolute()


def folders(flag: str, text: str) -> list[Path]:
    """Parses folders with commas between, unless the whole text is a folder that exists.

    They are made absolute, as by `absolute_path`.
    """
    whole = absolute_path(flag, text)
    if whole.is_dir():
        return [whole]
    return [Path(os.path.expanduser(name)).absolute() for name in text.split(",")]


def address(flag: str, text: str) -> str:
    """Parses one server's address, as HOST:PORT."""
    check_address(text)
    return text


def addresses(flag: str, text: str) -> list[str]:
    """Parses the address of one server, or those of several shards with commas between."""
    return split_addresses(text)


def metrics_endpoint(flag: str, text: str) -> Endpoint:
    """Parses where to serve Prometheus metrics, as PORT or HOST:PORT."""
    return Endpoint.parse(text)


def _parse_number(flag: str, text: str, base: type) -> Any:
    """Reads an `int` or a `float` by the config's rules, so that flags and files agree."""
    try:
        return spelling.as_number(_read_yaml(text), base)
    except ValueError:
        raise _refusal(flag, mistakes.EXPECTED[base], text) from None


def _read_yaml(text: str) -> Any:
    """Returns what the text would be as a value in a config file, or else the text itself."""
    try:
        return yaml_text.parse(text, "a flag").value
    except ConfigError:
        return text


def _refusal(flag: str, expected: str, given: object) -> ConfigError:
    shown = "empty" if given == "" else repr(given)
    return ConfigError(f"{flag} must be {expected}, but it is {shown}.")
