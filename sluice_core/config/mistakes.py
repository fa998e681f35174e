"""Words the error for a config value that was refused: its key, what it takes and the fix."""

import difflib
import re
from typing import Any

import msgspec

from sluice_core.validation import BadKey, Key, Section

from .key_types import KeyType, all_keys, is_section, keys_of
from .spelling import as_number

# What a key of each base type takes, in words that follow "must be".
EXPECTED = {
    int: "a whole number, such as 100_000 or 1e5",
    float: "a number, such as 3e-4",
    bool: "true or false",
    str: "text",
    dict: "a section of `name: value` lines",
    Any: "text, a number, true, false, a list or a section",
}

_BROKEN_BOUND = re.compile(r"Expected `\w+` (?P<sign>[<>]=?) (?P<limit>\S+?)(\.0)?")  # msgspec's.
_SIGNS = {">=": "at least", ">": "more than", "<=": "at most", "<": "less than"}
_LONGEST_SHOWN_VALUE = 80


def wrong_name(key: Key, value: Any, key_type: KeyType) -> BadKey | None:
    """Returns the error for a section with a bad `type`, or with an unknown or a missing key."""
    values = {} if value is None else value
    if key_type.base is not Section or not is_section(values):
        return None
    section = key_type.section_for(values)
    if section is None:
        choices = f"one of {', '.join(key_type.sections)}"
        if "type" in values:
            return _must_be((*key, "type"), choices, values["type"])
        return BadKey(f"{_dotted(*key, 'type')} is missing. Set it to {choices}.", key)
    known_names = list(keys_of(section))
    for name in values:
        if name not in known_names:
            fix = _suggestion(key, name, known_names)
            return BadKey(f"{_dotted(*key, name)} is not a known key. {fix}", (*key, name))
    for field in msgspec.structs.fields(section):
        if field.required and field.name not in values:
            return BadKey(f"{_dotted(*key, field.name)} is missing. Add it.", key)
    return None


def wrong_value(key: Key, value: Any, key_type: KeyType, refusal: ValueError) -> BadKey:
    """Returns the error for a value that is out of bounds, or is not of its key's type."""
    bound = _BROKEN_BOUND.fullmatch(str(refusal))
    if bound is not None:
        number = as_number(value, key_type.base)
        return _must_be(key, f"{_SIGNS[bound['sign']]} {bound['limit']}", number)
    return _must_be(key, _expected(key, value, key_type), value)


def _expected(key: Key, value: Any, key_type: KeyType) -> str:
    base = key_type.base
    if base is None:
        return f"one of {', '.join(key_type.words)}"
    if key_type.words and isinstance(value, str) and value.strip().isalpha():
        return f"a whole number or {' or '.join(key_type.words)}"
    if base is tuple:
        return "a list, each entry after a dash" if key[0] == "env" else "a list, such as [64, 64]"
    if base in (Section, Any) and isinstance(value, dict):  # One of its names is not text.
        return EXPECTED[dict]
    if base is not Section:
        return EXPECTED[base]
    only_section = key_type.sections.get(None)
    if only_section is None or not key:
        return EXPECTED[dict]
    example = ", ".join(f"{name}: …" for name in only_section.__struct_fields__[:2])
    return f"a section, such as {{{example}}}"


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
