"""The checks on the numbers and addresses that users pass to the public classes."""

import types

import numpy as np
import pytest

from sluice_client.arguments import addresses_of, positive_integer
from sluice_client.errors import ConfigError


def test_a_numpy_integer_becomes_an_int():
    assert type(positive_integer("batch_size", np.int32(1))) is int


@pytest.mark.parametrize("value", [0, -1, True, 2.0, "2", None])
def test_anything_but_a_positive_integer_is_refused_by_name(value):
    with pytest.raises(ConfigError, match="batch_size must be a whole number"):
        positive_integer("batch_size", value)


@pytest.mark.parametrize(
    ("servers", "expected"),
    [
        ("localhost:1, [::1]:65535,", ["localhost:1", "[::1]:65535"]),
        (["dns:///a:1", types.SimpleNamespace(address="b:2")], ["dns:///a:1", "b:2"]),
        (types.SimpleNamespace(server_address="unix:replay"), ["unix:replay"]),
    ],
)
def test_servers_may_be_given_as_text_as_a_list_or_as_an_object(servers, expected):
    assert addresses_of(servers) == expected


@pytest.mark.parametrize("text", ["", "host", "8008", "host:0", "host:65536", "http://host:1"])
def test_a_malformed_address_is_refused(text):
    with pytest.raises(ConfigError, match="Give HOST:PORT"):
        addresses_of(text)


def test_an_address_that_is_given_twice_is_refused():
    with pytest.raises(ConfigError, match="a:1 is given twice"):
        addresses_of(["a:1", "b:1", "a:1"])
