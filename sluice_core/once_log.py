"""Logs a warning the first time that its cause comes up, and not each time after that."""

import logging

_log = logging.getLogger("sluice")


class OnceLog:
    """Gives each warning once in its own lifetime. One thread at a time may use it."""

    def __init__(self) -> None:
        self._given: set[tuple[str, str]] = set()

    def warn(self, template: str, *values: object, about: str = "") -> None:
        """Logs `template % values`, unless it has logged that template before, with any values.

        Args:
            about: Tells apart the warnings of one template that should each be given.
        """
        if (template, about) not in self._given:
            self._given.add((template, about))
            _log.warning(template, *values)
