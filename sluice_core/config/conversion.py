"""Turns plain values into the config's dataclasses, or says which key is wrong and why."""

import difflib
import math
import types
import typing
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec

from sluice_core.validation import BadKey, Bounds, Key

from .schema import Config

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def convert(kind: Any, value: Any, key: Key = ()) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        return _within(arguments[1], convert(arguments[0], value, key), key)
    if origin in (typing.Union, types.UnionType):
        options = [option for option in arguments if option is not type(None)]
        is_none = value is None or (value in ("none", "None") and str not in options)
        if is_none and len(options) < len(arguments):
            return None
        return convert(_choose(options, value, key), value, key)
    if origin is Literal:
        if isinstance(value, str) and value.strip().lower() in arguments:
            return value.strip().lower()
        raise _wrong(key, f"one of {', '.join(arguments)}", value)
    if origin is tuple:
        if not isinstance(value, list | tuple):
            example = "each entry after a dash" if key[0] == "env" else "such as [64, 64]"
            raise _wrong(key, f"a list, {example}", value)
        return tuple(convert(arguments[0], item, (*key, str(i))) for i, item in enumerate(value))
    if origin is dict:
        return {k: convert(arguments[1], v, (*key, k)) for k, v in _mapping(value, key).items()}
    if _is_section(kind):
        if not isinstance(value, dict | None) and key:
            names = ", ".join(f"{field.name}: …" for field in msgspec.structs.fields(kind)[:2])
            raise _wrong(key, f"a section, such as {{{names}}}", value)
        return _section(kind, _mapping(value, key), key)
    return _plain(value, key) if kind is Any else _scalar(kind, value, key)


def all_keys(kind: Any = Config, key: Key = ()) -> Iterator[Key]:
    """Every key that a config can have, apart from those under names that the user chooses."""
    for option in typing.get_args(kind) if isinstance(kind, types.UnionType) else (kind,):
        if _is_section(option):
            if option.__struct_config__.tag:
                yield (*key, "type")
            for field in msgspec.structs.fields(option):
                yield (*key, field.name)
                yield from all_keys(field.type, (*key, field.name))


def _is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, msgspec.Struct)


def _wrong(key: Key, expected: str, value: Any) -> BadKey:
    shown = "empty" if value is None else repr(value)
    shown = shown if len(shown) <= 80 else shown[:77] + "..."
    return BadKey(f"{'.'.join(key) or 'The config'} must be {expected}, but it is {shown}.", key)


def _choose(options: list[Any], value: Any, key: Key) -> Any:
    """Sections that can be of several kinds say which in their `type`."""
    if len(options) == 1:
        return options[0]
    if typing.get_origin(options[-1]) is Literal:  # A number, or a word in place of one.
        words = typing.get_args(options[-1])
        if isinstance(value, str) and value.strip().isalpha():
            if value.strip().lower() not in words:
                raise _wrong(key, f"a whole number or {' or '.join(words)}", value)
            return options[-1]
        return options[0]
    by_type = {option.__struct_config__.tag: option for option in options}
    values = _mapping(value, key)
    if "type" not in values:
        name = ".".join(key)
        raise BadKey(f"{name}.type is missing. Set it to one of {', '.join(by_type)}.", key)
    names: Any = Literal[tuple(by_type)]
    return by_type[convert(names, values["type"], (*key, "type"))]


def _mapping(value: Any, key: Key) -> dict[str, Any]:
    if value is None:  # A section whose keys are all commented out.
        return {}
    if not isinstance(value, dict) or not all(isinstance(name, str) for name in value):
        raise _wrong(key, "a section of `name: value` lines", value)
    return value


def _section(kind: Any, values: dict[str, Any], key: Key) -> Any:
    if kind.__struct_config__.tag:
        values = {name: value for name, value in values.items() if name != "type"}
    fields = {field.name: field for field in msgspec.structs.fields(kind)}
    for name in values:
        if name not in fields:
            fix = _suggestion(name, list(fields), key)
            raise BadKey(f"{'.'.join((*key, name))} is not a known key. {fix}", (*key, name))
    for name, field in fields.items():
        if name not in values and field.required:
            raise BadKey(f"{'.'.join((*key, name))} is missing. Add it.", key)
    return kind(**{k: convert(fields[k].type, v, (*key, k)) for k, v in values.items()})


def _suggestion(name: str, known: list[str], section: Key) -> str:
    elsewhere = [key for key in all_keys() if key[-1] == name]
    if any(key[:-1] == section for key in elsewhere):
        return f"It belongs to another {section[-1]}.type: remove it, or change the type."
    if elsewhere:
        return f"Did you mean {'.'.join(elsewhere[0])}?"
    if close := difflib.get_close_matches(name.lower(), known, n=1):
        return f"Did you mean {'.'.join((*section, close[0]))}?"
    return f"The keys here are {', '.join(known)}."


def _scalar(kind: type, value: Any, key: Key) -> Any:
    if kind is str:
        if isinstance(value, str) and value.strip():
            return value.strip()
        raise _wrong(key, "text", value)
    if kind is bool:
        if str(value).lower() in _BOOLEANS:
            return _BOOLEANS[str(value).lower()]
        raise _wrong(key, "true or false", value)
    expected = "a whole number, such as 100_000 or 1e5" if kind is int else "a number, such as 3e-4"
    if isinstance(value, bool):
        raise _wrong(key, expected, value)
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise _wrong(key, expected, value) from None
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise _wrong(key, expected, value)
    return value if type(value) is kind else kind(number)


def _within(bounds: Bounds, value: float, key: Key) -> float:
    if bounds.least is not None and value < bounds.least:
        raise _wrong(key, f"at least {bounds.least}", value)
    if bounds.above is not None and value <= bounds.above:
        raise _wrong(key, f"more than {bounds.above}", value)
    if bounds.most is not None and value > bounds.most:
        raise _wrong(key, f"at most {bounds.most}", value)
    return value


def _plain(value: Any, key: Key) -> Any:
    """A value that is passed on unread must still survive being saved and compared."""
    if isinstance(value, dict):
        return convert(dict[str, Any], value, key)
    if isinstance(value, list | tuple):
        return [_plain(item, (*key, str(i))) for i, item in enumerate(value)]
    if value is None or isinstance(value, str | int | float):
        return value
    raise _wrong(key, "text, a number, true, false, a list or a section", value)
