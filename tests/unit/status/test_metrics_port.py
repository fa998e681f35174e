"""The addresses that `--metrics_port` gives."""

import pytest

from sluice_client.errors import ConfigError
from sluice_core.monitoring.prometheus import Endpoint, flags_for_child


@pytest.mark.parametrize(
    ("text", "host", "port"),
    [("9100", "127.0.0.1", 9100), ("0.0.0.0:65535", "0.0.0.0", 65535), ("[::1]:1", "::1", 1)],
)
def test_a_port_is_on_loopback_unless_a_host_is_given(text, host, port):
    assert Endpoint.parse(text) == Endpoint(host, port)


@pytest.mark.parametrize("text", ["", "0", "65536", "host", "host:", ":9100"])
def test_what_is_not_a_port_is_refused(text):
    with pytest.raises(ConfigError, match="must be PORT or HOST:PORT"):
        Endpoint.parse(text)


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_children_count_up_from_the_port_on_the_same_host(host):
    (flag,) = flags_for_child(Endpoint(host, 9100), 2)
    assert Endpoint.parse(flag.removeprefix("--metrics_port=")) == Endpoint(host, 9102)
    assert flags_for_child(None, 2) == []
