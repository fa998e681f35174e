"""Serves a role's figures to Prometheus."""

import contextlib
import dataclasses
import logging
import re
from collections.abc import Callable, Iterator
from typing import Any

from sluice_client.errors import ConfigError, SluiceError

from .figures import MEANINGS, Figure

_log = logging.getLogger("sluice")


@dataclasses.dataclass(frozen=True)
class Endpoint:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Endpoint":
        match = re.fullmatch(r"(?:\[?([\w.:-]+?)\]?:)?(\d{1,5})", text.strip())
        if not match or not 0 < int(match[2]) < 65536:
            raise ConfigError(f"--metrics_port must be PORT or HOST:PORT, but it is {text!r}.")
        return cls(match[1] or "127.0.0.1", int(match[2]))


def flags_for_child(endpoint: Endpoint | None, place: int) -> list[str]:
    """Each process of a group serves on a port of its own, counting up."""
    return [] if endpoint is None else [f"--metrics_port={endpoint.host}:{endpoint.port + place}"]


class _Collector:
    def __init__(self, read: Callable[[], list[Figure]]) -> None:
        self._read = read

    def collect(self) -> list[Any]:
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
