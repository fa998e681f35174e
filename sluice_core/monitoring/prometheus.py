"""Serves a role's figures over HTTP, for Prometheus to scrape."""

import contextlib
import dataclasses
import logging
import re
from collections.abc import Callable, Iterator
from typing import Any

from sluice_client.errors import ConfigError, SluiceError

from .figures import MEANINGS, Figure

_log = logging.getLogger("sluice")

_ENDPOINT_PATTERN = re.compile(r"(?:\[?(?P<host>[\w.:-]+?)\]?:)?(?P<port>\d{1,5})")
_HIGHEST_PORT = 65535


@dataclasses.dataclass(frozen=True)
class Endpoint:
    """The address at which one process serves its figures."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Endpoint":
        """Parses `--metrics_port`, or raises `ConfigError`. A bare port is on loopback."""
        match = _ENDPOINT_PATTERN.fullmatch(text.strip())
        if not match or not 0 < int(match["port"]) <= _HIGHEST_PORT:
            raise ConfigError(f"--metrics_port must be PORT or HOST:PORT, but it is {text!r}.")
        return cls(match["host"] or "127.0.0.1", int(match["port"]))


def flags_for_child(endpoint: Endpoint | None, port_offset: int) -> list[str]:
    """The flags that make a child process serve `port_offset` ports above `endpoint`, if any.

    The processes that one command starts each need a port of their own.
    """
    if endpoint is None:
        return []
    return [f"--metrics_port={endpoint.host}:{endpoint.port + port_offset}"]


class _Collector:
    """Gives prometheus_client a role's figures at each scrape, in the thread that serves it."""

    def __init__(self, read: Callable[[], list[Figure]]) -> None:
        self._read = read

    def collect(self) -> list[Any]:
        """A metric family for each figure's name, with a sample for each table."""
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        families: dict[str, Any] = {}
        with contextlib.suppress(SluiceError):  # The role is stopping, and reports that itself.
            for name, value, table in self._read():
                kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
                labels = {} if table is None else {"table": table}
                if name not in families:
                    families[name] = kind(f"sluice_{name}", MEANINGS[name], labels=list(labels))
                families[name].add_metric(list(labels.values()), value)
        return list(families.values())


@contextlib.contextmanager
def serving(endpoint: Endpoint | None, read: Callable[[], list[Figure]]) -> Iterator[None]:
    """Serves figures from background threads while the context lasts.

    Args:
        endpoint: Where to listen. With None, nothing is served.
        read: Gives the figures. Those threads call it at each scrape.

    Raises:
        ConfigError: The endpoint cannot be used, as when its port is taken.
    """
    if endpoint is None:
        yield
        return
    import prometheus_client  # Most runs never need it, and every actor would pay for it.

    registry = prometheus_client.CollectorRegistry()
    registry.register(_Collector(read))
    try:
        server, _ = prometheus_client.start_http_server(endpoint.port, endpoint.host, registry)
    except OSError as error:
        raise ConfigError(
            f"Cannot serve metrics at {endpoint.host}:{endpoint.port}: {error.strerror}. "
            "Choose another --metrics_port."
        ) from None
    _log.info("Serving metrics at %s:%d.", endpoint.host, endpoint.port)
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
