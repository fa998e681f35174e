"""Importing TensorFlow late, quietly and quickly."""

import contextlib
import gc
import logging
import warnings
from collections.abc import Iterator


@contextlib.contextmanager
def importing_tensorflow() -> Iterator[None]:
    """Wraps the import of modules that need TensorFlow, to hide its warnings and speed it up.

    The import takes seconds, so a command first makes every refusal that it can without it.
    """
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).addFilter(lambda record: record.levelno >= logging.ERROR)
    warnings.filterwarnings("ignore", category=SyntaxWarning)  # TF-Agents', with no bytecode.
    # The import makes half a million objects that all stay. Each collection would walk them.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
