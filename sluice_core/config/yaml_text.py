"""Reads and writes the YAML text of a config.

Reading takes files as editors save them, limits their size and depth, and records the line of each
key so that errors can name it.
"""

import io
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer
from ruamel.yaml import YAML, nodes
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from sluice_client.errors import ConfigError
from sluice_core.validation import Key

MAX_BYTES = 128 * 1024
MAX_DEPTH = 20
MAX_VALUES = 20_000

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep, which is the limit"
# What word processors and web pages put in place of a space, or of nothing.
_LOOKALIKES = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u200b": None, "\ufeff": None})
_DOS_END_OF_FILE = "\x1a"


class Document(NamedTuple):
    """A parsed YAML document.

    Attributes:
        value: Its content as plain Python values, or None if it is empty.
        lines: The line on which each key is set, counted from 1.
    """

    value: Any
    lines: dict[Key, int]


class _Constructor(SafeConstructor):
    """Builds plain values, and leaves text that looks like a date as text."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read_text(path: Path) -> str:
    """Returns the text of a file in UTF-8, Windows-1252, or UTF-16 with a byte-order mark.

    Raises:
        ConfigError: The file cannot be read, is larger than `MAX_BYTES` or is not text.
    """
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot read the config: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{path}: a config may have {MAX_BYTES} bytes at most; this has more.")
    # The library ranks encodings by how much samples of the text look like prose, which misjudges
    # a short config. With one empty sample, the first encoding that decodes the whole file wins.
    # Preemptive behaviour would let a comment such as "encoding: cp1252" overrule valid UTF-8.
    match = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, steps=1, chunk_size=0, preemptive_behaviour=False
    ).best()
    if match is None:
        raise ConfigError(f"{path}: this is not text. Save the config as UTF-8.")
    return str(match).translate(_LOOKALIKES).rstrip(_DOS_END_OF_FILE)


def parse(text: str, source: str) -> Document:
    """Parses one YAML document. `source` is the file or flag that errors name.

    Raises:
        ConfigError: The text is not YAML, sets a key twice, or exceeds `MAX_DEPTH` or `MAX_VALUES`.
    """
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    yaml.max_depth = MAX_DEPTH + 1  # ruamel counts the root as a level.
    # YAML forbids tabs in indentation, and ruamel also on lines that are blank.
    text = "\n".join(line.rstrip(" \t") for line in text.splitlines()) + "\n"
    try:
        with warnings.catch_warnings(action="ignore"):
            root = yaml.compose(text)
            if root is None:
                return Document(None, {})
            lines = _find_lines_within_limits(root, source)
            return Document(yaml.constructor.construct_document(root), lines)
    except MaxDepthExceededError:
        raise ConfigError(f"{source} {_TOO_DEEP}.") from None
    except MarkedYAMLError as error:
        problem = " ".join(filter(None, (error.context, error.problem)))
        fix = "Use spaces, not tabs." if "\\t" in problem else "Check its indentation and quotes."
        line = error.problem_mark.line + 1
        raise ConfigError(f"{source}:{line}: this is not valid YAML: {problem}. {fix}") from None
    except ConfigError:  # It is a ValueError, which the next clause would wrap.
        raise
    except (YAMLError, ValueError, TypeError, KeyError, AssertionError) as error:
        raise ConfigError(f"{source}: this is not valid YAML: {error}") from None


def dump(values: dict[str, Any]) -> str:
    """Returns plain values as YAML, one key to a line and in the order given."""
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    text = io.StringIO()
    yaml.dump(values, text)
    return text.getvalue()


def _find_lines_within_limits(root: Any, source: str) -> dict[Key, int]:
    """Returns the line of each key, and refuses a document that is too large or repeats a key.

    An alias is counted at each use, so that a small file cannot expand into a huge or deep value.
    """
    lines: dict[Key, int] = {}
    unvisited: list[tuple[Any, Key]] = [(root, ())]
    for _ in range(MAX_VALUES + 1):
        if not unvisited:
            return lines
        node, key = unvisited.pop()
        if len(key) > MAX_DEPTH:
            raise ConfigError(f"{source} {_TOO_DEEP}.")
        if isinstance(node, nodes.SequenceNode):
            for index, item in enumerate(node.value):
                unvisited.append((item, (*key, str(index))))
        elif isinstance(node, nodes.MappingNode):
            for name, value in node.value:
                line = name.start_mark.line + 1
                if not isinstance(name, nodes.ScalarNode):
                    raise ConfigError(f"{source}:{line}: a key must be a name, not a collection.")
                child = (*key, name.value)
                if child in lines:
                    raise ConfigError(
                        f"{source}:{line}: {'.'.join(child)} is already set on line "
                        f"{lines[child]}. Keep one of the two."
                    )
                lines[child] = line
                unvisited.append((value, child))
    raise ConfigError(f"{source} has more than {MAX_VALUES} values, which is the limit.")
