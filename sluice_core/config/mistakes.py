"""Words the error for a config value that was refused: its key, what it takes and the fix."""

import difflib
import math
from typing import Any

import msgspec

from sluice_core.validation import BadKey, Key, Section

from .key_types import KeyType, all_keys

_LONGEST_SHOWN_VALUE = 80
_NAMED_VALUES = "a section of `name: value` lines"
_EXPECTED = {
    int: "a whole number, such as 100_000 or 1e5",
    float: "a number, such as 3e-4",
    bool: "true or false",
    str: "text",
    dict: _NAMED_VALUES,
    Any: "text, a number, true, false, a list or a section",
}


def explain(key: Key, key_type: KeyType, given: Any, value: Any) -> BadKey:
    """Returns the error for a refused value.

    Args:
        key: The key whose value was refused.
        key_type: What that key takes.
        given: The value as the user typed it.
        value: The same value in its standard form.
    """
    if key_type.base is Section and isinstance(value, dict):
        return _explain_section(key, key_type, value)
    if type(value) is key_type.base and isinstance(value, int | float):
        bound = _broken_bound(value, key_type.bounds)
        if bound is not None:
            return _must_be(key, bound, value)
    return _must_be(key, _expected(key, key_type, given), given)


def _broken_bound(number: float, bounds: msgspec.Meta) -> str | None:
    if isinstance(number, float) and not math.isfinite(number):
        return None
    if bounds.ge is not None and number < bounds.ge:
        return f"at least {bounds.ge}"
    if bounds.gt is not None and number <= bounds.gt:
        return f"more than {bounds.gt}"
    if bounds.le is not None and number > bounds.le:
        return f"at most {bounds.le}"
    if bounds.lt is not None and number >= bounds.lt:
        return f"less than {bounds.lt}"
    return None


def _expected(key: Key, key_type: KeyType, given: Any) -> str:
    """Describes what a key takes, in words that follow "must be"."""
    if key_type.base is None:
        return f"one of {', '.join(key_type.words)}"
    if key_type.words and isinstance(given, str) and given.strip().isalpha():
        return f"a whole number or {' or '.join(key_type.words)}"
    if key_type.base is tuple:
        return "a list, each entry after a dash" if key[0] == "env" else "a list, such as [64, 64]"
    if key_type.base is Section:
        if key_type.tags or not key:
            return _NAMED_VALUES
        first_fields = msgspec.structs.fields(key_type.sections[0])[:2]
        example = ", ".join(f"{field.name}: …" for field in first_fields)
        return f"a section, such as {{{example}}}"
    return _EXPECTED[key_type.base]


def _explain_section(key: Key, key_type: KeyType, values: dict[Any, Any]) -> BadKey:
    """Finds the name that is wrong or missing in a section whose values have been accepted."""
    if not all(isinstance(name, str) for name in values):
        return _must_be(key, _NAMED_VALUES, values)
    fields = key_type.fields_for(values)
    known_names = list(fields)
    if key_type.tags:
        choices = f"one of {', '.join(key_type.tags)}"
        if "type" not in values:
            return BadKey(f"{_dotted(*key, 'type')} is missing. Set it to {choices}.", key)
        if not fields:
            return _must_be((*key, "type"), choices, values["type"])
        known_names.insert(0, "type")
    for name in values:
        if name not in known_names:
            fix = _suggestion(key, name, known_names)
            return BadKey(f"{_dotted(*key, name)} is not a known key. {fix}", (*key, name))
    for name, field in fields.items():
        if field.required and name not in values:
            return BadKey(f"{_dotted(*key, name)} is missing. Add it.", key)
    return _must_be(key, _NAMED_VALUES, values)


def _suggestion(section: Key, unknown_name: str, known_names: list[str]) -> str:
    """Guesses what was meant: the same name in another place, or a similar name in this one."""
    same_name = [key for key in all_keys() if key[-1] == unknown_name]
    if (*section, unknown_name) in same_name:
        return f"It belongs to another {section[-1]}.type: remove it, or change the type."
    if same_name:
        return f"Did you mean {_dotted(*same_name[0])}?"
    similar = difflib.get_close_matches(unknown_name.lower(), known_names, n=1)
    if similar:
        return f"Did you mean {_dotted(*section, similar[0])}?"
    return f"The keys here are {', '.join(known_names)}."


def _must_be(key: Key, expected: str, value: Any) -> BadKey:
    shown = "empty" if value is None else repr(value)
    if len(shown) > _LONGEST_SHOWN_VALUE:
        shown = shown[: _LONGEST_SHOWN_VALUE - len("...")] + "..."
    return BadKey(f"{_dotted(*key) or 'The config'} must be {expected}, but it is {shown}.", key)


def _dotted(*parts: str) -> str:
    return ".".join(parts)
