"""Sluice's exceptions. Their messages are written for the user who must act on them."""


class SluiceError(Exception):
    """The base class of Sluice's errors.

    It is also raised itself, for a failure that no subclass fits and a restart would not cure.

    Attributes:
        exit_code: The code with which a command exits when this error ends it.
    """

    exit_code = 3


class ConfigError(SluiceError, ValueError):
    """A flag, config or argument cannot work."""

    exit_code = 2


class DataError(SluiceError, ValueError):
    """Experience or a stored file is malformed."""


class Unavailable(SluiceError, ConnectionError):
    """One call to the server failed, and a later call may succeed."""

    exit_code = 1


class WaitTimeout(SluiceError, TimeoutError):
    """A wait passed its deadline."""


class Interrupted(Exception):
    """A wait ended early because its owner was asked to stop. It is not a failure."""
