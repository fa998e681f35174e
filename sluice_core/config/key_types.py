"""Reads the annotations of the config's classes, to say which keys exist and what each takes."""

import types
import typing
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec

from sluice_core.validation import Key, Section

from .schema import Config


class KeyType:
    """What one config key takes: an annotation such as `Count | Literal["auto"]`, taken apart.

    Attributes:
        base: `int`, `float`, `bool`, `str`, `tuple`, `dict`, `Section` or `Any`. It is None if the
            key takes only `words`.
        item: The annotation of the entries of a tuple or a dict.
        words: The words that the key takes, such as "auto".
        sections: The classes that a section may have, by the `type` that chooses each. The only
            class of a section without a `type` is under None.
        optional: Whether the key takes None.
    """

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        self.base: Any = None
        self.item: Any = Any
        self.words: tuple[str, ...] = ()
        self.sections: dict[Any, type[Section]] = {}
        is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
        options = typing.get_args(annotation) if is_union else (annotation,)
        self.optional = types.NoneType in options
        for option in options:
            origin = typing.get_origin(option)
            arguments = typing.get_args(option)
            if origin is Literal:
                self.words = arguments
            elif origin is Annotated:
                self.base = arguments[0]
            elif origin is dict:
                self.base = dict
                self.item = arguments[1]
            elif origin in (tuple, list):
                self.base = tuple
                self.item = arguments[0]
            elif issubclass(option, Section):
                self.base = Section
                self.sections[option.__struct_config__.tag] = option
            elif option is not types.NoneType:
                self.base = option

    def section_for(self, values: dict[str, Any]) -> type[Section] | None:
        """Returns the class of the section that has these values, or None if its `type` is bad."""
        return self.sections.get(None) or self.sections.get(as_word(values.get("type")))

    def entries(self, value: Any) -> Iterator[tuple[Any, Any, "KeyType"]]:
        """Yields the name or index, the value and the type of each entry of a section or a list."""
        if self.base in (tuple, Any) and isinstance(value, list | tuple):
            for index, item in enumerate(value):
                yield index, item, KeyType(self.item)
        elif self.base in (dict, Section, Any) and is_section(value):
            section = self.section_for(value)
            known = keys_of(section) if section else {}
            for name, entry in value.items():
                yield name, entry, KeyType(known.get(name, self.item))


CONFIG = KeyType(Config)


def as_word(value: Any) -> str | None:
    """Returns text in the form in which it is compared with a key's words, or None if not text."""
    return value.strip().lower() if isinstance(value, str) else None


def is_section(value: Any) -> bool:
    """Returns whether a value is a dict whose names are all text."""
    return isinstance(value, dict) and all(isinstance(name, str) for name in value)


def keys_of(section: type[Section]) -> dict[str, Any]:
    """Returns the annotation of each key of a section, with `type` first if it has one."""
    tag = section.__struct_config__.tag
    type_key = {} if tag is None else {"type": Literal[tag]}
    return type_key | {field.name: field.type for field in msgspec.structs.fields(section)}


def all_keys(key_type: KeyType = CONFIG, key: Key = ()) -> Iterator[Key]:
    """Yields every key that a config can have, except those under names that the user chooses."""
    for section in key_type.sections.values():
        for name, annotation in keys_of(section).items():
            yield (*key, name)
            yield from all_keys(KeyType(annotation), (*key, name))
