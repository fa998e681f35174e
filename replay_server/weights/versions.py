"""Numbers the versions of each name, so that they only rise and no nest gets two."""

import dataclasses
from typing import NamedTuple

from sluice_client.errors import SluiceError
from sluice_client.wire.weights import Publish

MOST_NAMES = 4096  # Each adds to the directory, which every poll reads.
KEPT_RECEIPTS = 32


class Receipt(NamedTuple):
    """Says which version one publisher's last nest became."""

    publisher: int
    sequence: int
    version: int


@dataclasses.dataclass(frozen=True)
class History:
    """What is saved about one name beside its weights.

    Attributes:
        version: That of the latest weights.
        receipts: One for each of the name's last `KEPT_RECEIPTS` publishers, oldest first.
    """

    version: int = 0
    receipts: tuple[Receipt, ...] = ()


class Versions:
    """The history of each name. It does no I/O, and belongs to one thread."""

    def __init__(self) -> None:
        self._histories: dict[str, History] = {}

    def earlier_version(self, request: Publish) -> int | None:
        """Returns a version if this nest, or a later one of its publisher, has been saved."""
        for receipt in self._history_of(request.name).receipts:
            if receipt.publisher == request.publisher and receipt.sequence >= request.sequence:
                return receipt.version
        return None

    def after(self, request: Publish) -> History:
        """Returns the history to save with this nest. Nothing changes until `record` has it.

        Raises `SluiceError` if its name is new, and there are too many.
        """
        if not self._has_room_for(request.name):
            raise SluiceError(
                f"It holds weights under {MOST_NAMES:,} names, which is the limit. "
                "Publish under one of those."
            )
        history = self._history_of(request.name)
        version = max(history.version + 1, request.least_version)
        others = [receipt for receipt in history.receipts if receipt.publisher != request.publisher]
        receipts = (*others, Receipt(request.publisher, request.sequence, version))
        return History(version, receipts[-KEPT_RECEIPTS:])

    def record(self, name: str, history: History) -> None:
        """Takes note of a history that is on the disk."""
        self._histories[name] = history

    def continue_after(self, name: str, version: int) -> None:
        """Makes the name's next version higher than one that the server no longer has."""
        history = self._history_of(name)
        if version > history.version and self._has_room_for(name):
            self._histories[name] = dataclasses.replace(history, version=version)

    def _history_of(self, name: str) -> History:
        return self._histories.get(name, History())

    def _has_room_for(self, name: str) -> bool:
        return name in self._histories or len(self._histories) < MOST_NAMES
