"""Recognizes messages that are in a journal more than once, while it is read from its start.

A running server goes by `durability/marks.py` instead, which also covers evicted messages.
"""


class DuplicateFilter:
    """Remembers the sequence number of the last message that was accepted from each writer.

    A writer numbers its messages from 1. After a failure it sends them again in order, from the
    oldest that is not durable, so one number is enough to tell old messages from new. A number
    that jumps ahead skips only messages that nobody has any more.
    """

    def __init__(self) -> None:
        self._last_sequence_numbers: dict[int, int] = {}  # By writer.

    def is_duplicate(self, writer: int, sequence_number: int) -> bool:
        """Whether the message has been accepted before. A heartbeat, numbered 0, never has."""
        return 0 < sequence_number <= self._last_sequence_numbers.get(writer, 0)

    def record(self, writer: int, sequence_number: int) -> None:
        """Notes that the message was accepted, which makes it and all before it duplicates."""
        if sequence_number > self._last_sequence_numbers.get(writer, 0):
            self._last_sequence_numbers[writer] = sequence_number
