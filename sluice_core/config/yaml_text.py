"""YAML as people save and type it, read within limits, with the line of each key."""

import codecs
import io
import warnings
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, nodes
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from sluice_client.errors import ConfigError
from sluice_core.validation import Key

MAX_BYTES = 128 << 10
MAX_DEPTH = 20
MAX_VALUES = 20_000


_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep, which is the limit"
# What word processors and web pages put in place of a space, or of nothing.
_LOOKALIKES = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u200b": None, "\ufeff": None})


class _Constructor(SafeConstructor):
    """Leaves text that looks like a date as text."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot read the config: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{path}: a config may have {MAX_BYTES} bytes at most; this has more.")
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if utf16 else ("utf-8", "cp1252"):
        try:
            return data.decode(encoding).translate(_LOOKALIKES).rstrip("\x1a")
        except UnicodeDecodeError:
            continue
    raise ConfigError(f"{path}: this is not text. Save the config as UTF-8.")


def parse(text: str, source: str) -> tuple[Any, dict[Key, int]]:
    """The value of a YAML document, and the line of each of its keys."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    lines: dict[Key, int] = {}
    # YAML forbids tabs in indentation, and ruamel also on lines that are blank.
    text = "\n".join(line.rstrip(" \t") for line in text.splitlines()) + "\n"
    try:
        with warnings.catch_warnings(action="ignore"):
            root = yaml.compose(text)
            if root is None:
                return None, lines
            _survey(root, source, lines)
            return yaml.constructor.construct_document(root), lines
    except RecursionError:
        raise ConfigError(f"{source} {_TOO_DEEP}.") from None
    except MarkedYAMLError as error:
        problem = " ".join(filter(None, (error.context, error.problem)))
        fix = "Use spaces, not tabs." if "\\t" in problem else "Check its indentation and quotes."
        line = error.problem_mark.line + 1
        raise ConfigError(f"{source}:{line}: this is not valid YAML: {problem}. {fix}") from None
    except ConfigError:
        raise
    except (YAMLError, ValueError, TypeError, KeyError, AssertionError) as error:
        raise ConfigError(f"{source}: this is not valid YAML: {error}") from None


def dump(values: dict[str, Any]) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    text = io.StringIO()
    yaml.dump(values, text)
    return text.getvalue()


def _survey(root: Any, source: str, lines: dict[Key, int]) -> None:
    """Visits an alias at each use, so a small file cannot expand into a huge value."""
    stack: list[tuple[Any, Key]] = [(root, ())]
    for _ in range(MAX_VALUES + 1):
        if not stack:
            return
        node, key = stack.pop()
        if len(key) > MAX_DEPTH:
            raise ConfigError(f"{source} {_TOO_DEEP}.")
        if isinstance(node, nodes.SequenceNode):
            stack.extend((item, (*key, str(i))) for i, item in enumerate(node.value))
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
                stack.append((value, child))
    raise ConfigError(f"{source} has more than {MAX_VALUES} values, which is the limit.")
