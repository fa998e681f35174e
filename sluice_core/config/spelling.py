"""Rewrites values as people type them into the one form that msgspec takes.

msgspec's own lax mode does not fit: it refuses `yes`, `SAC` and "1_000", and takes 1 for true.
"""

import math
from typing import Any

from sluice_core.validation import Section

from .key_types import KeyType, as_word, is_section

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def respell(value: Any, key_type: KeyType) -> Any:
    """Returns the standard form of a key's value, and of every value inside it.

    Raises `ValueError` if it has none. That includes values that msgspec would let through: NaN,
    empty text, and sets or other objects, which would not survive being saved and compared.
    """
    base = key_type.base
    says_none = isinstance(value, str) and value in ("none", "None") and base is not str
    if key_type.optional and (value is None or says_none):
        return None
    if as_word(value) in key_type.words:
        return as_word(value)
    if base in (int, float):
        return as_number(value, base)
    if base is bool and str(value).lower() in _BOOLEANS:
        return _BOOLEANS[str(value).lower()]
    if base is str and isinstance(value, str) and value.strip():
        return value.strip()
    if base is Any and isinstance(value, str | int | float | None):
        return value
    if base in (dict, Section) and value is None:  # All of its keys are commented out.
        return {}
    entries = key_type.entries(value)
    if base in (tuple, Any) and isinstance(value, list | tuple):
        return [respell(item, item_type) for _, item, item_type in entries]
    if base in (dict, Section, Any) and is_section(value):
        # msgspec refuses a name whose class is derived from `str`, such as an enum or NumPy's.
        return {str.__str__(name): respell(entry, kind) for name, entry, kind in entries}
    raise ValueError("not a value of this key's type")


def as_number(value: Any, base: type) -> Any:
    """Makes an `int` or a `float`, as `base` says, of 1e4, of quoted digits or of NumPy's numbers.

    Raises `ValueError` if the value is not a finite number of that kind.
    """
    try:
        number = float(value)
    except (TypeError, OverflowError):
        raise ValueError("not a number") from None
    if isinstance(value, bool) or not math.isfinite(number):
        raise ValueError("not a finite number")
    if base is int and not number.is_integer():
        raise ValueError("not a whole number")
    return value if type(value) is base else base(number)  # A large int loses digits as a float.
