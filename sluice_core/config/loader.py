"""From a preset's name or a file, with overrides, to a checked `Config`."""

import difflib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from sluice_client.errors import ConfigError
from sluice_core.validation import BadKey, Key

from . import checks, yaml_text
from .conversion import convert
from .schema import Config

_CORE = Path(__file__).resolve().parents[1]
# A wheel has the presets inside this package, and a checkout has them beside it.
_PRESETS = _CORE / "presets" if (_CORE / "presets").is_dir() else _CORE.parent / "configs"

Source = str | os.PathLike[str] | Mapping[str, Any]


class Override(NamedTuple):
    key: str
    text: str
    flag: str = "--set"


def presets() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.yaml"))


def load(source: Source, overrides: Sequence[Override] = ()) -> Config:
    places: dict[Key, str] = {}
    if isinstance(source, Mapping):
        name, values = "config", dict(source)
    else:
        path = _find(os.fspath(source))
        name = path.name if path.parent == _PRESETS else str(path)
        values, lines = yaml_text.parse(yaml_text.read_text(path), name)
        places = {key: f"{name}:{line}" for key, line in lines.items()}
        if values is None:
            raise ConfigError(f"{name} is empty. Start from a preset: {', '.join(presets())}.")
    flagged: dict[Key, str] = {}
    for override in overrides:
        key = tuple(override.key.strip().split("."))
        if len(key) > yaml_text.MAX_DEPTH:
            raise ConfigError(f"{override.flag}: a key may have {yaml_text.MAX_DEPTH} parts.")
        value = yaml_text.parse(override.text, f"{override.flag} {override.key}")[0]
        values = _with(values, key, value)
        flagged[key] = f"{name}, {override.flag}"
    try:
        config = convert(Config, values)
        checks.check(config)
    except BadKey as error:
        place = _place(error.keys, flagged, places) or name
        raise ConfigError(f"{place}: {error}") from None
    return config


def to_yaml(config: Config) -> str:
    """Text that `load` reads back as the same config, whatever the defaults become."""
    return yaml_text.dump(msgspec.to_builtins(config))


def _find(name: str) -> Path:
    path = Path(name).expanduser()
    if path.exists() and not (path.is_dir() and name in presets()):
        return path
    if (preset := name.removesuffix(".yaml")) in presets():
        return _PRESETS / f"{preset}.yaml"
    close = difflib.get_close_matches(name, presets(), n=1)
    fix = f"Did you mean {close[0]}?" if close else f"The presets are {', '.join(presets())}."
    raise ConfigError(f"The config {name!r} is neither a file nor a preset. {fix}")


def _with(values: Any, key: Key, value: Any) -> Any:
    """A copy of `values` with `key` set. YAML aliases share sections, so none is changed."""
    if not key:
        return value
    if isinstance(values, list | tuple) and key[0].isdecimal() and int(key[0]) < len(values):
        place = int(key[0])
        return [*values[:place], _with(values[place], key[1:], value), *values[place + 1 :]]
    if values is not None and not isinstance(values, dict):
        return {key[0]: _with(None, key[1:], value)}
    values = values or {}
    return {**values, key[0]: _with(values.get(key[0]), key[1:], value)}


def _place(keys: Sequence[Key], flagged: dict[Key, str], lines: dict[Key, str]) -> str | None:
    """Where the keys were set: a flag before a line, and a key before its section."""
    for key in keys:
        for flag_key, place in flagged.items():
            if key and key[: len(flag_key)] == flag_key[: len(key)]:
                return place
    for levels_up in range(max(map(len, keys))):
        for key in keys:
            if (line := lines.get(key[: len(key) - levels_up])) is not None:
                return line
    return None
