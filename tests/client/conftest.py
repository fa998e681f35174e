"""These tests need only `sluice-client`, so `scripts/test-client` runs them on other Pythons."""

import pytest

from tests.support.server_command import Server

PLAIN = {"capacity_steps": 10_000, "sequence_length": 4}
KINDS = {
    "plain": (36, PLAIN),
    "queue": (18, {"capacity_steps": 100, "sequence_length": 4, "queue": True}),
    "warm": (2, PLAIN | {"warmup_steps": 50}),
    "ratio": (4, PLAIN | {"warmup_steps": 20, "samples_per_insert": 4, "slack_samples": 200}),
    "prioritized": (2, PLAIN | {"prioritized": True, "priority_exponent": 1}),
    "once": (1, PLAIN | {"read_once": True}),
}


class SharedServer:
    """A server with many buffers of each kind, so that a test need not start its own."""

    def __init__(self):
        self._unused = {
            kind: [f"{kind}{number}" for number in range(count)]
            for kind, (count, _) in KINDS.items()
        }
        buffers = {name: KINDS[kind][1] for kind, names in self._unused.items() for name in names}
        self.process = Server(**buffers)
        self.address = self.process.address

    def new(self, kind="plain"):
        """Returns the name of an empty buffer."""
        return self._unused[kind].pop()


@pytest.fixture(scope="module")
def server():
    shared = SharedServer()
    with shared.process:
        yield shared
