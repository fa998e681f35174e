"""Turns the plain values of a YAML document into a `Config`, with one call of `msgspec.convert`.

msgspec checks types, bounds and names, fills in defaults and builds the classes. Before that,
`spelling` rewrites the values as msgspec wants them. If it refuses, `mistakes` words the error.
"""

from typing import Any

import msgspec

from sluice_core.validation import BadKey, Key

from . import mistakes, spelling
from .key_types import CONFIG, KeyType
from .schema import Config


def to_config(values: Any) -> Config:
    """Returns the values as a `Config`. Raises `BadKey` for the first mistake in them."""
    try:
        return _convert(values, CONFIG)
    except ValueError as refusal:
        raise _find_mistake((), values, CONFIG, refusal) from None


def _convert(value: Any, key_type: KeyType) -> Any:
    return msgspec.convert(spelling.respell(value, key_type), key_type.annotation)


def _find_mistake(key: Key, value: Any, key_type: KeyType, refusal: ValueError) -> BadKey:
    """Returns the error for the innermost key of a refused value that is refused by itself too.

    msgspec's own path leaves out names that the user chose, as in `replay.tables[...].max_size`.
    """
    wrong_name = mistakes.wrong_name(key, value, key_type)
    if wrong_name is not None:
        return wrong_name
    for name, entry, entry_type in key_type.entries(value):
        try:
            _convert(entry, entry_type)
        except ValueError as inner_refusal:
            return _find_mistake((*key, str(name)), entry, entry_type, inner_refusal)
    return mistakes.wrong_value(key, value, key_type, refusal)
