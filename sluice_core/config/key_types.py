"""Reads the annotations of the config's classes, to say which keys exist and what each takes."""

import dataclasses
import types
import typing
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec

from sluice_core.validation import Key, Section

from .schema import Config


@dataclasses.dataclass
class KeyType:
    """What one config key takes, which is its annotation taken apart.

    Attributes:
        base: `int`, `float`, `bool`, `str`, `tuple`, `list`, `dict`, `Section` or `Any`. It is None
            if the key takes only `words`.
        item: The annotation of the entries of a tuple, list or dict.
        bounds: The limits of a number.
        words: The words that the key takes, such as "auto".
        sections: The classes that a section may have. If there are several, its `type` chooses.
        optional: Whether the key takes None.
    """

    base: Any = None
    item: Any = None
    bounds: msgspec.Meta = dataclasses.field(default_factory=msgspec.Meta)
    words: tuple[str, ...] = ()
    sections: tuple[Any, ...] = ()
    optional: bool = False

    @classmethod
    def of(cls, annotation: Any) -> "KeyType":
        """Takes apart an annotation such as `Count | Literal["auto"]`."""
        is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
        options = typing.get_args(annotation) if is_union else (annotation,)
        key_type = cls()
        for option in options:
            origin = typing.get_origin(option)
            arguments = typing.get_args(option)
            if option is types.NoneType:
                key_type.optional = True
            elif origin is Literal:
                key_type.words = arguments
            elif origin is Annotated:
                key_type.base, key_type.bounds = arguments
            elif origin is not None:
                key_type.base = origin
                key_type.item = arguments[1] if origin is dict else arguments[0]
            elif issubclass(option, Section):
                key_type.base = Section
                key_type.sections += (option,)
            else:
                key_type.base = option
        return key_type

    @property
    def tags(self) -> tuple[str, ...]:
        """The words that the section's `type` takes, if it chooses among several classes."""
        tags = [section.__struct_config__.tag for section in self.sections]
        return tuple(tag for tag in tags if tag is not None)

    def fields_for(self, values: dict[Any, Any]) -> dict[str, msgspec.structs.FieldInfo]:
        """Returns the fields of the class that `values` choose, or none if their `type` is bad."""
        for section in self.sections:
            tag = section.__struct_config__.tag
            if tag is None or tag == str(values.get("type")):
                return {field.name: field for field in msgspec.structs.fields(section)}
        return {}


def all_keys(annotation: Any = Config, key: Key = ()) -> Iterator[Key]:
    """Yields every key that a config can have, except those under names that the user chooses."""
    key_type = KeyType.of(annotation)
    if key_type.tags:
        yield (*key, "type")
    for section in key_type.sections:
        for field in msgspec.structs.fields(section):
            yield (*key, field.name)
            yield from all_keys(field.type, (*key, field.name))
