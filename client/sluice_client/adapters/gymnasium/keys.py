"""Gives each key of a `Dict` space the form in which it is stored.

Gymnasium allows any hashable key. A stored key is text or an integer, is the same in every process,
and reads differently from the other keys of its dict.
"""

import re
from collections.abc import Iterable
from typing import Any

_STORED_INTEGERS = range(-(2**63), 2**63)
# Python's default text for an object holds its address, and that for a set has no fixed order.
_DIFFERS_BETWEEN_PROCESSES = re.compile(r" at 0x[0-9a-f]+|frozenset\(")
# A NUL ends a name in zip and HDF5 files, and UTF-8 cannot encode a surrogate.
_UNWRITABLE_CHARACTER = re.compile("[\x00\ud800-\udfff]")


def stored_keys(keys: Iterable[Any]) -> dict[Any, str | int]:
    """Maps the keys of one dict to their stored forms.

    A string or an integer stays as it is, and any other key becomes its text. A key that would
    then read as another does, as 1 beside "1", gets `#` and its position added.
    """
    stored = {key: _plain_form(key, position) for position, key in enumerate(keys)}
    unchanged = {key for key, form in stored.items() if type(key) is str and key == form}
    taken = set(unchanged)
    for position, key in enumerate(stored):
        if key not in unchanged:
            while str(stored[key]) in taken:
                stored[key] = f"{stored[key]}#{position}"
            taken.add(str(stored[key]))
    return stored


def is_writable_text(key: Any) -> bool:
    """Whether the key is a string that every file format can hold."""
    return isinstance(key, str) and not _UNWRITABLE_CHARACTER.search(key)


def _plain_form(key: Any, position: int) -> str | int:
    text = str(key)
    is_integer = isinstance(key, int) and text == str(int(key))  # Unlike True, for one.
    if is_integer and int(key) in _STORED_INTEGERS:
        return int(key)
    if not isinstance(key, str) and _DIFFERS_BETWEEN_PROCESSES.search(text):
        return f"{type(key).__name__}#{position}"
    return _UNWRITABLE_CHARACTER.sub(lambda match: ascii(match[0]).strip("'"), text)
