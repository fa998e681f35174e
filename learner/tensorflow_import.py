"""Makes the import of TensorFlow quieter and quicker."""

import contextlib
import gc
import logging
import warnings
from collections.abc import Iterator


@contextlib.contextmanager
def importing_tensorflow() -> Iterator[None]:
    """Wraps the import of modules that need TensorFlow, to hide its warnings and speed it up.

    The import takes seconds, so a command does it late, after every check that can do without it.
    The warnings stay hidden for the rest of the process.
    """
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).addFilter(lambda record: record.levelno >= logging.ERROR)
    # TF-Agents' source gives these whenever it is compiled, as it is if it has no cached bytecode.
    warnings.filterwarnings("ignore", category=SyntaxWarning)
    # The import makes half a million objects that all stay. Each collection would walk them.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
