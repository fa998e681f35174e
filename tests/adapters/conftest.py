"""These tests need the learning frameworks, so only `scripts/test-adapters` runs them."""

import pytest

from tests.support.server_command import Server

PLAIN = {"capacity_steps": 10_000, "sequence_length": 4}
KINDS = {
    "plain": (44, PLAIN),
    "queue": (14, PLAIN | {"queue": True}),
    "prioritized": (6, PLAIN | {"prioritized": True, "priority_exponent": 1}),
}


class Service(Server):
    """A server with many buffers of each kind, so that a test need not start its own."""

    def __init__(self):
        self._unused = {
            kind: [f"{kind}{number}" for number in range(count)]
            for kind, (count, _) in KINDS.items()
        }
        buffers = {name: KINDS[kind][1] for kind, names in self._unused.items() for name in names}
        super().__init__(**buffers)

    def new(self, kind="plain"):
        """Returns the name of an empty buffer."""
        return self._unused[kind].pop()


@pytest.fixture(scope="session")
def service():
    with Service() as server:
        yield server
