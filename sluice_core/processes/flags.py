"""A command's flags, each of which has its type once the command line is parsed."""

from collections.abc import Callable, Sequence
from typing import Any

from absl import flags as absl_flags

from sluice_client.errors import ConfigError

from . import flag_types
from .flag_types import FlagType

_HELP_WIDTH = 100


class Flags(absl_flags.FlagValues):
    """The flags of one command, which are kept out of absl's global `FLAGS`.

    Add the flags, call `parse`, and read each as an attribute. It has the type that it was added
    with, so `flags.run_dir` is a `Path`, or None if the flag was left out.
    """

    def add(
        self,
        name: str,
        flag_type: FlagType,
        description: str,
        *,
        default: object = None,
        allow_empty: bool = True,
    ) -> None:
        """Adds a flag whose value is what `flag_type` makes of its text.

        With `allow_empty`, `--name=` is the same as leaving the flag out, which suits a script that
        passes on a variable that may be unset. Otherwise `flag_type` is given the empty text too.
        """

        def parse(text: str) -> object:
            if allow_empty and not text:
                return default
            return flag_type(f"--{name}", text)

        default_text = None if default is None else str(default)
        absl_flags.DEFINE(_Parser(parse=parse), name, default_text, description, flag_values=self)

    def add_repeated(self, name: str, flag_type: FlagType, description: str) -> None:
        """Adds a flag that may be given many times, and whose value is a list."""
        parser = _Parser(parse=lambda text: flag_type(f"--{name}", text))
        serializer: Any = absl_flags.ArgumentSerializer()
        absl_flags.DEFINE_multi(parser, serializer, name, [], description, flag_values=self)

    def add_text(self, name: str, description: str) -> None:
        """Adds a flag whose value is its text as it was typed, or None."""
        absl_flags.DEFINE_string(name, None, description, flag_values=self)

    def add_switch(self, name: str, description: str) -> None:
        """Adds a flag that is False unless it is given."""
        absl_flags.DEFINE_bool(name, False, description, flag_values=self)

    def add_count(self, name: str, description: str, *, default: int | None = None) -> None:
        """Adds a flag that takes a whole number of at least 1, and refuses an empty value."""
        self.add(name, flag_types.count, description, default=default, allow_empty=False)

    def add_server_addresses(self) -> None:
        """Adds `--server_address`, whose value is a list with the address of each shard."""
        self.add(
            "server_address",
            flag_types.addresses,
            "The replay server as HOST:PORT, or several with commas.",
        )

    def add_metrics_port(self) -> None:
        """Adds `--metrics_port`, whose value is a Prometheus `Endpoint` or None."""
        self.add(
            "metrics_port",
            flag_types.metrics_endpoint,
            "Serve Prometheus metrics on PORT of loopback, or HOST:PORT.",
        )

    def parse(self, program: str, arguments: Sequence[str]) -> None:
        """Sets the flags from a command line. Raises `ConfigError` if any part of it is wrong."""
        try:
            positional = self([program, *arguments])[1:]
        except absl_flags.Error as error:
            # absl wraps what a flag's type raises, but that message names the flag already.
            if isinstance(error.__context__, ConfigError):
                raise error.__context__ from None
            raise ConfigError(f"{error}\nSee `{program} --help`.") from None
        if positional:
            raise ConfigError(f"Unexpected argument {positional[0]!r}. See `{program} --help`.")

    def required(self, name: str) -> Any:
        """Returns a flag's value. Raises `ConfigError` if the flag was left out or is empty."""
        flag = self[name]
        if flag.value in (None, ""):
            raise ConfigError(f"--{name} is missing. {flag.help}")
        return flag.value

    def optional(self, name: str) -> Any:
        """Returns a flag's value, or None if it is left out. Raises `ConfigError` if empty."""
        return self.required(name) if self[name].present else None

    def help_text(self) -> str:
        """Returns each flag with its description, in the order in which they were added."""
        entries = [
            absl_flags.text_wrap(
                f"--{name}: {self[name].help}", _HELP_WIDTH, indent=" " * 6, firstline_indent="  "
            )
            for name in self
        ]
        return "\n".join(entries)


class _Parser(absl_flags.ArgumentParser):
    """Lets absl parse a flag with a plain function."""

    def __init__(self, *, parse: Callable[[str], object]) -> None:
        super().__init__()
        self._parse = parse

    def parse(self, argument: str) -> object:
        return self._parse(argument)
