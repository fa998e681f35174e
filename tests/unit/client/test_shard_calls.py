"""How calls are spread over shards that come and go, with stand-ins for their connections."""

import time

import pytest

from sluice_client.errors import ConfigError, Unavailable
from sluice_client.network import shards as shards_module
from sluice_client.network.shards import Shards


class StandInConnection:
    def __init__(self, address, buffer):
        self.address = address
        self.is_up = True

    def tables(self):
        if not self.is_up:
            raise Unavailable(f"{self.address} did not answer.")
        return {}

    def close(self):
        self.is_up = False


@pytest.fixture(autouse=True)
def _no_network(monkeypatch):
    monkeypatch.setattr(shards_module, "Connection", StandInConnection)
    monkeypatch.setattr(shards_module, "_PROBE_INTERVAL_SECONDS", 0.001)


def answering(shards, call=StandInConnection.tables):
    return [shard.address for shard in shards.each(call)]


def test_a_shard_that_fails_is_not_called_until_it_answers_a_probe():
    with Shards(["a", "b"]) as shards:
        shards.connections[0].is_up = False
        assert answering(shards) == ["b"]
        assert answering(shards, lambda shard: None) == ["b"]
        assert shards.down == ["a"]

        shards.connections[0].is_up = True
        deadline = time.monotonic() + 30
        while shards.down and time.monotonic() < deadline:
            time.sleep(0.001)

        assert answering(shards) == ["a", "b"]


def test_a_lone_server_is_never_left_out():
    with Shards(["a"]) as shards:
        shards.connections[0].is_up = False
        with pytest.raises(Unavailable, match="a did not answer"):
            answering(shards)
        assert shards.down == []


def test_a_call_fails_when_every_shard_is_down():
    with Shards(["a", "b"]) as shards:
        for connection in shards.connections:
            connection.is_up = False
        with pytest.raises(Unavailable, match="b did not answer"):
            answering(shards)
        with pytest.raises(Unavailable, match="No server at a,b answers"):
            answering(shards)


def test_an_error_that_is_not_an_outage_is_passed_on():
    def refuse(shard):
        raise ConfigError("no such table")

    with Shards(["a", "b"]) as shards:
        with pytest.raises(ConfigError):
            shards.each(refuse)
        assert shards.down == []
