"""What every command shares: absl flags, the config, logging and exit codes."""

import dataclasses
import faulthandler
import logging
import os
import platform
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn, TextIO

from absl import flags

from sluice_client.errors import ConfigError, Interrupted, SluiceError
from sluice_client.network.addresses import split_addresses
from sluice_core.config.conversion import convert
from sluice_core.config.loader import Override, Source, load, presets
from sluice_core.config.schema import Config
from sluice_core.monitoring.prometheus import Endpoint
from sluice_core.validation import BadKey, Count

from .child_environment import adopt_environment
from .stopping import StopRequest

_log = logging.getLogger("sluice")

# Flags that are short for `--set`.
_SHORTHANDS = {
    "num_actors": ("actors.count", "Actor processes"),
    "flush_interval": ("actors.flush_interval", "The most calls batched into one flush, or auto"),
    "max_steps": ("learner.max_steps", "Steps to train for, summed over all actors"),
    "seed": ("seed", "Seed of the networks and the environments"),
    "connect_timeout": ("connect_timeout_seconds", "Seconds to wait for a server that is down"),
}


class Flags(flags.FlagValues):
    """The flags of one command, apart from absl's global ones and from other commands'."""

    def add_text(self, name: str, description: str) -> None:
        flags.DEFINE_string(name, None, description, flag_values=self)

    def add_switch(self, name: str, description: str) -> None:
        flags.DEFINE_bool(name, False, description, flag_values=self)

    def add_config(self, *shorthands: str) -> None:
        self.add_text("config", f"A YAML file, or a preset: {', '.join(presets())}.")
        self.add_overrides(*shorthands)

    def add_overrides(self, *shorthands: str) -> None:
        flags.DEFINE_multi_string(
            "set", [], "key=value, to override any config key", flag_values=self
        )
        for name in shorthands:
            self.add_text(name, "{1} (sets {0}).".format(*_SHORTHANDS[name]))

    def add_servers(self) -> None:
        self.add_text("server_address", "The replay server as HOST:PORT, or several with commas.")

    def add_metrics_port(self) -> None:
        self.add_text("metrics_port", "Serve Prometheus metrics on PORT of loopback, or HOST:PORT.")

    def metrics(self) -> Endpoint | None:
        return Endpoint.parse(self["metrics_port"].value) if self["metrics_port"].value else None

    def required(self, name: str) -> str:
        if self[name].value in (None, ""):
            raise ConfigError(f"--{name} is missing. {self[name].help}")
        return str(self[name].value)

    def count(self, name: str) -> int | None:
        text = self[name].value
        try:
            return None if text is None else convert(Count, text, (f"--{name}",))
        except BadKey as error:
            raise ConfigError(str(error)) from None

    def folder(self) -> Path:
        return Path(self.required("run_dir")).expanduser()

    def address(self) -> str:
        """One server's, or those of several shards with commas between."""
        return ",".join(split_addresses(self.required("server_address")))

    def load_config(self, fallback: Source | None = None) -> Config:
        """The config that the flags name or, without --config, `fallback` if it exists."""
        overrides = []
        for setting in self["set"].value or ():
            key, equals, text = setting.partition("=")
            if not equals or not key:
                raise ConfigError(f"--set takes key=value, such as seed=1, but got {setting!r}.")
            overrides.append(Override(key, text))
        for name, (key, _) in _SHORTHANDS.items():
            if name in self and self[name].value is not None:
                overrides.append(Override(key, str(self[name].value), f"--{name}"))
        given = "config" in self and self["config"].value is not None
        if (
            not given
            and fallback is not None
            and (not isinstance(fallback, Path) or fallback.is_file())
        ):
            return load(fallback, overrides)
        return load(self.required("config"), overrides)


@dataclasses.dataclass(frozen=True)
class Command:
    summary: str
    define: Callable[[Flags], None]
    run: Callable[[Flags, StopRequest], int]


def reserve_stdout() -> TextIO:
    """Standard output, for results alone. What an environment prints goes to standard error."""
    sys.stdout.flush()
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    return results


def main(program: str, command: Command, arguments: Sequence[str]) -> NoReturn:
    """Runs a command as the whole of this process."""
    stop = StopRequest(adopt_environment())
    _prepare_process()
    try:
        code = _run(program, command, arguments, stop)
    except Interrupted:
        code = stop.exit_code
    except SluiceError as error:
        _log.error("%s", error)
        code = error.exit_code
    except BrokenPipeError:
        code = 1
    except Exception:
        _log.error("%s", traceback.format_exc().rstrip())
        code = 1
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        # Everything is saved and closed. TensorFlow's and gRPC's threads can hang or abort an
        # orderly exit, and a thread left by an environment would hold it up for ever.
        os._exit(code)


def _prepare_process() -> None:
    handler = logging.StreamHandler()
    _log.addHandler(handler)
    _log.setLevel(logging.INFO)
    _log.propagate = False
    faulthandler.enable()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.pop("TF_USE_LEGACY_KERAS", None)  # It breaks the import of TF-Agents.


def _run(program: str, command: Command, arguments: Sequence[str], stop: StopRequest) -> int:
    values = Flags()
    command.define(values)
    if {"-h", "-help", "--help"} & set(arguments):
        print(f"Usage: {program} [flags]\n\n{command.summary}\n")
        for name in values:
            print(flags.text_wrap(f"  --{name}: {values[name].help}", 100, indent="      ",
                                  firstline_indent="  "))  # fmt: skip
        return 0
    try:
        extra = values([program, *arguments])[1:]
    except flags.Error as error:
        raise ConfigError(f"{error}\nSee `{program} --help`.") from None
    if extra:
        raise ConfigError(f"Unexpected argument {extra[0]!r}. See `{program} --help`.")
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise ConfigError(
            f"Sluice needs Linux on x86_64, as Reverb does; this is {sys.platform} on "
            f"{platform.machine()}. Use WSL 2, or a linux/amd64 container or virtual machine."
        )
    return command.run(values, stop)
