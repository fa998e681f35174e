"""Loads a checked `Config` from a preset, a file or a mapping, with overrides from flags."""

import difflib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from sluice_client.errors import ConfigError
from sluice_core.validation import BadKey, Key

from . import checks, yaml_text
from .conversion import to_config
from .schema import Config

_CORE = Path(__file__).resolve().parents[1]
# A wheel has the presets inside this package, and a checkout has them beside it.
_PRESETS = _CORE / "presets" if (_CORE / "presets").is_dir() else _CORE.parent / "configs"

# A preset's name, a YAML file's path, or the values that such a file would hold.
Source = str | os.PathLike[str] | Mapping[str, Any]


class Override(NamedTuple):
    """A value from the command line that replaces one in the config.

    Attributes:
        key: The dotted key, in which a list's entries are numbered from 0.
        value: The value as YAML text, or a number that its flag has already parsed.
        flag: The flag that gave it, which errors name.
    """

    key: str
    value: str | int | float
    flag: str = "--set"


def presets() -> list[str]:
    """Returns the names of the configs that come with Sluice, sorted."""
    return sorted(path.stem for path in _PRESETS.glob("*.yaml"))


def load(source: Source, overrides: Sequence[Override] = ()) -> Config:
    """Reads a config, applies the overrides in order, and checks the result.

    Raises:
        ConfigError: The config cannot be found or read, or has a mistake. The message begins with
            the file and line, or the flag, that holds the mistake.
    """
    name, (values, lines) = _read(source)
    flags: dict[Key, str] = {}
    for override in overrides:
        key = tuple(override.key.strip().split("."))
        if len(key) > yaml_text.MAX_DEPTH:
            raise ConfigError(f"{override.flag}: a key may have {yaml_text.MAX_DEPTH} parts.")
        value = override.value
        if isinstance(value, str):
            value = yaml_text.parse(value, f"{override.flag} {override.key}").value
        values = _with_value(values, key, value)
        flags[key] = override.flag
    try:
        config = to_config(values)
        checks.check(config)
    except BadKey as error:
        place = _where_set(error.keys, name, flags, lines)
        raise ConfigError(f"{place}: {error}") from None
    return config


def to_yaml(config: Config) -> str:
    """Returns YAML that `load` reads back as the same config.

    It lists every key, so it means the same to a release that has other defaults.
    """
    return yaml_text.dump(msgspec.to_builtins(config))


def _read(source: Source) -> tuple[str, yaml_text.Document]:
    """Returns the name by which errors call the source, and its content."""
    if isinstance(source, Mapping):
        return "config", yaml_text.Document(dict(source), lines={})
    path = _find_file(os.fspath(source))
    name = path.name if path.parent == _PRESETS else str(path)
    document = yaml_text.parse(yaml_text.read_text(path), name)
    if document.value is None:
        raise ConfigError(f"{name} is empty. Start from a preset: {', '.join(presets())}.")
    return name, document


def _find_file(name: str) -> Path:
    """Returns the file that a path or a preset's name means. A file hides a preset of its name."""
    path = Path(os.path.expanduser(name))
    is_folder_named_like_preset = path.is_dir() and name in presets()
    if path.exists() and not is_folder_named_like_preset:
        return path
    preset = name.removesuffix(".yaml")
    if preset in presets():
        return _PRESETS / f"{preset}.yaml"
    similar = difflib.get_close_matches(name, presets(), n=1)
    fix = f"Did you mean {similar[0]}?" if similar else f"The presets are {', '.join(presets())}."
    raise ConfigError(f"The config {name!r} is neither a file nor a preset. {fix}")


def _with_value(values: Any, key: Key, value: Any) -> Any:
    """Returns a copy of `values` with `key` set. YAML aliases share sections, so none is edited."""
    if not key:
        return value
    name = key[0]
    if isinstance(values, list | tuple) and name.isdecimal() and int(name) < len(values):
        items = list(values)
        items[int(name)] = _with_value(items[int(name)], key[1:], value)
        return items
    section = dict(values) if isinstance(values, dict) else {}
    section[name] = _with_value(section.get(name), key[1:], value)
    return section


def _where_set(keys: Sequence[Key], name: str, flags: dict[Key, str], lines: dict[Key, int]) -> str:
    """Says where one of `keys` was set, as `sac.yaml:14` or `sac.yaml, --set`.

    A flag is preferred to a line, and a key's own line to that of a section around it.
    """
    for key in keys:
        for flag_key, flag in flags.items():
            one_contains_the_other = key[: len(flag_key)] == flag_key[: len(key)]
            if key and one_contains_the_other:
                return f"{name}, {flag}"
    deepest = max(len(key) for key in keys)
    for levels_up in range(deepest):
        for key in keys:
            enclosing = key[: len(key) - levels_up]
            if enclosing in lines:
                return f"{name}:{lines[enclosing]}"
    return name
