"""Errors that are written for the user, each with the exit code of a command that it ends."""


class SluiceError(Exception):
    """A failure that starting the same command again would not cure."""

    exit_code = 3


class ConfigError(SluiceError, ValueError):
    """A flag, config or argument that cannot work."""

    exit_code = 2


class DataError(SluiceError, ValueError):
    """Experience or a stored file that is malformed."""


class Unavailable(SluiceError, ConnectionError):
    """One call to the server failed in a way that a later call may not."""

    exit_code = 1


class WaitTimeout(SluiceError, TimeoutError):
    """A wait passed its deadline."""


class Interrupted(Exception):
    """A wait was left because its owner was asked to stop."""
