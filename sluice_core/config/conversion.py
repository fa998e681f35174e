"""Turns the plain values of a YAML document into the config's classes, with `msgspec.convert`.

msgspec checks types, bounds and names, fills in defaults and builds the classes. It is called for
one key at a time, innermost first, because its own errors leave out the names that a user chooses,
as in `replay.tables[...].max_size`. `spelling` prepares each value, and `mistakes` words the error.
"""

import contextlib
import math
from typing import Any

import msgspec

from sluice_core.validation import Key, Section

from . import mistakes, spelling
from .key_types import KeyType

# Even a value that is passed on unread, as `env.kwargs` are, must survive being saved and compared.
_SAVABLE = (dict, list, tuple, str, int, float, type(None))


def convert(annotation: Any, given: Any, key: Key = ()) -> Any:
    """Returns the value that was given for `key` as an instance of `annotation`.

    Raises:
        BadKey: The value, or one inside it, is not what its key takes.
    """
    if annotation is Any and isinstance(given, dict | list | tuple):
        annotation = dict[str, Any] if isinstance(given, dict) else list[Any]
    key_type = KeyType.of(annotation)
    value = spelling.respell(given, key_type)
    if _is_usable(value, key_type):
        with contextlib.suppress(msgspec.ValidationError):
            return msgspec.convert(_convert_entries(value, key_type, key), annotation)
    raise mistakes.explain(key, key_type, given, value)


def _is_usable(value: Any, key_type: KeyType) -> bool:
    """Rules out what msgspec would let through: NaN, infinity, empty text, sets and objects."""
    if key_type.base is float and isinstance(value, float):
        return math.isfinite(value)
    if key_type.base is str and isinstance(value, str):
        return value != ""
    if key_type.base in (dict, Section):  # msgspec would try anything that can be indexed.
        return value is None or isinstance(value, dict)
    return isinstance(value, _SAVABLE)


def _convert_entries(value: Any, key_type: KeyType, key: Key) -> Any:
    """Converts the entries of a list or a section. Unknown ones stay, for msgspec to refuse."""
    if key_type.base in (tuple, list) and isinstance(value, list | tuple):
        return [convert(key_type.item, item, (*key, str(i))) for i, item in enumerate(value)]
    if key_type.base not in (dict, Section) or not isinstance(value, dict):
        return value
    fields = key_type.fields_for(value)
    entries = dict(value)
    for name, entry in value.items():
        if name in fields:
            entries[name] = convert(fields[name].type, entry, (*key, name))
        elif key_type.base is dict and isinstance(name, str):
            entries[name] = convert(key_type.item, entry, (*key, name))
    return entries
