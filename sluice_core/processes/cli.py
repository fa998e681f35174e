"""Runs a command as a whole process: its flags, help, logging, signals and exit code."""

import dataclasses
import faulthandler
import logging
import os
import platform
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from typing import NoReturn

from sluice_client.errors import ConfigError, Interrupted, SluiceError

from . import child_environment, construction, exit_codes
from .flags import Flags
from .stopping import StopRequest

_log = logging.getLogger("sluice")

_HELP_FLAGS = {"-h", "-help", "--help"}


@dataclasses.dataclass(frozen=True)
class Command:
    """A program that `main` can run.

    Attributes:
        summary: The sentence that `--help` begins with.
        define: Adds the command's flags.
        run: Does the work, given the parsed flags, and returns the exit code.
        saves_at_stop: Whether a stop must wait for it. If not, a second Ctrl-C kills it.
    """

    summary: str
    define: Callable[[Flags], None]
    run: Callable[[Flags, StopRequest], int]
    saves_at_stop: bool = True


def main(program: str, command: Command, arguments: Sequence[str]) -> NoReturn:
    """Runs a command, and then ends this process. `program` is how the user called it.

    A `SluiceError` is shown as its message alone, and decides the exit code. Any other exception
    is shown with its traceback.
    """
    child_environment.add_user_folders_to_path()
    stop = StopRequest(child_environment.take_supervisor())
    construction.run_as_command(stop)
    _prepare_process()
    try:
        code = _run(program, command, arguments, stop)
    except Interrupted:
        code = stop.exit_code
    except SluiceError as error:
        _log.error("%s", error)
        code = error.exit_code
    except BrokenPipeError:
        code = exit_codes.CRASH
    except (Exception, SystemExit):  # Only the user's code calls `sys.exit`, with any number.
        _log.error("%s", traceback.format_exc().rstrip())
        code = exit_codes.CRASH
    stop.end_process(code)


def _prepare_process() -> None:
    _log.addHandler(logging.StreamHandler())
    _log.setLevel(logging.INFO)
    _log.propagate = False
    faulthandler.enable()
    # TF-Agents pins the release of pygame that gives this, so a user can do nothing about it.
    warnings.filterwarnings("ignore", "pkg_resources is deprecated", module="pygame")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.pop("TF_USE_LEGACY_KERAS", None)  # It breaks the import of TF-Agents.


def _run(program: str, command: Command, arguments: Sequence[str], stop: StopRequest) -> int:
    flags = Flags()
    command.define(flags)
    if _HELP_FLAGS.intersection(arguments):
        print(f"Usage: {program} [flags]\n\n{command.summary}\n\n{flags.help_text()}")
        return 0
    flags.parse(program, arguments)
    _check_platform()
    if command.saves_at_stop:
        return command.run(flags, stop)
    with stop.nothing_to_save():
        return command.run(flags, stop)


def _check_platform() -> None:
    if sys.platform != "linux" or platform.machine() != "x86_64":
        raise ConfigError(
            f"Sluice needs Linux on x86_64, as Reverb does; this is {sys.platform} on "
            f"{platform.machine()}. Use WSL 2, or a linux/amd64 container or virtual machine."
        )
