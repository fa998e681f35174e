"""Rewrites values as people type them into the one form that msgspec takes.

msgspec's own lax mode does not fit: it refuses `yes`, `SAC` and "1_000", and takes 1 for true.
"""

from typing import Any

from sluice_core.validation import Section

from .key_types import KeyType

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def respell(value: Any, key_type: KeyType) -> Any:
    """Returns the standard form of a key's value, or the value as it is if it has none."""
    base = key_type.base
    says_none = isinstance(value, str) and value in ("none", "None") and base is not str
    if key_type.optional and (value is None or says_none):
        return None
    if _as_word(value) in key_type.words:
        return _as_word(value)
    if base in (int, float):
        return _as_number(value, base)
    if base is bool:
        return _BOOLEANS.get(str(value).lower(), value)
    if base is str and isinstance(value, str):
        return value.strip()
    if base in (dict, Section) and value is None:  # All of its keys are commented out.
        return {}
    if base is Section and isinstance(value, dict):
        return _as_section(value, key_type.tags)
    return value


def _as_section(values: dict[Any, Any], tags: tuple[str, ...]) -> dict[Any, Any]:
    section = {}
    for name, value in values.items():
        # msgspec refuses a name whose class is derived from `str`, such as an enum or NumPy's.
        plain_name = str.__str__(name) if isinstance(name, str) else name
        is_tag = name == "type" and _as_word(value) in tags
        section[plain_name] = _as_word(value) if is_tag else value
    return section


def _as_word(value: Any) -> str | None:
    return value.strip().lower() if isinstance(value, str) else None


def _as_number(value: Any, base: type) -> Any:
    """Makes an `int` or a `float` of 1e4, of quoted digits and of NumPy's numbers."""
    if type(value) in (base, bool):  # A large int would lose digits as a float.
        return value
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return value
    if base is int and number.is_integer():
        return int(number)
    return number
