"""The public `Weights`, which passes a learner's parameters to its actors through the server."""

import math
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, overload

from typing_extensions import Self

from . import arguments
from .errors import ConfigError, DataError, SluiceError, Unavailable
from .host_process import forks
from .nests import packing
from .network import weights_calls
from .network.connection import Connection
from .waiting import Wait, in_stoppable_thread, retry
from .wire.commands import new_id
from .wire.weights import PIECE_BYTES, Directory, Entry, Load, Publish, Remind

_T = TypeVar("_T")

_TURN_POLL_SECONDS = 0.1


class Weights:
    """Publishes and fetches versions of one named nest of arrays, such as a policy's parameters.

    The server keeps the latest version of each name, and saves it in its run folder if it has one.
    Making one blocks until the server answers. Any thread may use it, and so may a forked child.

    Each call does its network work in a thread of its own, out of reach of Ctrl-C. Only those
    threads take locks: `_publishing` lets one nest be sent at a time and guards `_sequence`, and
    `_version_lock` guards changes to `_highest_version`.

    Args:
        address: The server, as HOST:PORT. Of several shards, the first holds the weights.
        name: Tells these weights from others on the server.
        timeout_seconds: How long one exchange with the server may take, such as a `publish`,
            with any wait for a server that is down. None waits for ever.

    Raises:
        ValueError: An argument is bad, or the server is of a kind that holds no weights.
        TimeoutError: The server did not answer in time. `publish` and `latest` may raise this too.
    """

    def __init__(
        self, address: Any, *, name: str = "policy", timeout_seconds: float | None = 300.0
    ) -> None:
        self._name = arguments.stored_name("name", name)
        self._timeout_seconds = arguments.timeout(timeout_seconds)
        self._highest_version = 0  # That this object has published, or has seen on a server.
        self._reminded_server_id: int | None = None
        self._is_closed = False
        self._become_new_publisher()
        forks.call_in_forked_child(self, Weights._become_new_publisher)
        self._connection = Connection(arguments.addresses_of(address)[0])
        try:
            self._in_thread(lambda stop: self._exchange(self._look_up, "answer", stop))
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def publish(self, nest: Any) -> int:
        """Makes a nest the latest version, and returns its number once the server has saved it.

        Versions count up from 1. After a `TimeoutError` or Ctrl-C, the nest has been published
        either whole or not at all.

        Args:
            nest: Dicts, lists and tuples of numbers and of NumPy, PyTorch or JAX arrays, such as a
                `state_dict()`. No other thread may change the arrays until this returns.

        Raises:
            ValueError: The nest holds something else, or over 2 GiB.
            SluiceError: The server refused, as when its disk is full. It keeps the version before.
        """
        if hasattr(nest, "state_dict") and not isinstance(nest, Mapping):
            raise DataError("publish takes a nest of arrays, so give it the model's state_dict().")
        packed = packing.PackedNest(nest)
        return self._in_thread(lambda stop: self._publish(packed, stop))

    @overload
    def latest(
        self, newer_than: int | None = None, *, timeout_seconds: None
    ) -> tuple[int, Any]: ...

    @overload
    def latest(
        self, newer_than: int | None = None, timeout_seconds: float | None = 0
    ) -> tuple[int, Any] | None: ...

    def latest(
        self, newer_than: int | None = None, timeout_seconds: float | None = 0
    ) -> tuple[int, Any] | None:
        """Returns the latest version's number and its nest, or None if there is no such version.

        The nest has NumPy arrays, which are the caller's to keep and to change.

        Args:
            newer_than: The version that the caller has. Only a later one is fetched.
            timeout_seconds: How long to wait for such a version. None waits for ever.
        """
        known = 0 if newer_than is None else arguments.whole_number("newer_than", newer_than)
        wait_seconds = arguments.timeout(timeout_seconds)
        return self._in_thread(lambda stop: self._await_newer(known, wait_seconds, stop))

    def close(self) -> None:
        """Closes the connection, which ends other threads' calls. The weights stay published."""
        self._is_closed = True
        self._connection.close()

    def _become_new_publisher(self) -> None:
        """Takes a new identity and new locks. A forked child must not share its parent's."""
        self._publisher_id = new_id()
        self._sequence = 0  # Of the last nest that it began to send.
        self._publishing = threading.Lock()
        self._version_lock = threading.Lock()

    def _in_thread(self, call: Callable[[threading.Event], _T]) -> _T:
        try:
            return in_stoppable_thread(call)
        except ValueError:  # gRPC raises one of its own for a channel that has just been closed.
            self._check_open()
            raise

    def _check_open(self) -> None:
        if self._is_closed:
            raise ConfigError("The Weights have been closed.") from None

    def _exchange(self, attempt: Callable[[Wait], _T], task: str, stop: threading.Event) -> _T:
        """Repeats `attempt` through restarts and broken connections, until the time-out."""
        return self._repeat(attempt, self._wait_for_server(task, stop))

    def _repeat(self, attempt: Callable[[Wait], _T], wait: Wait) -> _T:
        def attempt_if_open() -> _T:
            self._check_open()
            return attempt(wait)

        return retry(attempt_if_open, wait)

    def _wait_for_server(self, task: str, stop: threading.Event) -> Wait:
        return Wait(
            f"the server at {self._connection.address} to {task}",
            timeout_seconds=self._timeout_seconds,
            stop=stop,
            quiet_seconds=10.0,
            advice="Check that it runs there (one on another host needs --listen=all), "
            "or raise the timeout_seconds of Weights.",
        )

    def _note_version(self, version: int) -> None:
        with self._version_lock:
            self._highest_version = max(self._highest_version, version)

    def _publish(self, packed: packing.PackedNest, stop: threading.Event) -> int:
        wait = self._wait_for_server(f"save the weights {self._name!r}", stop)
        while not self._publishing.acquire(timeout=_TURN_POLL_SECONDS):
            wait.check()
        try:
            self._sequence += 1
            version = self._repeat(lambda wait: self._send(packed, wait), wait)
            self._note_version(version)
            return version
        finally:
            self._publishing.release()

    def _send(self, packed: packing.PackedNest, wait: Wait) -> int:
        request = Publish(
            id=new_id(),
            publisher=self._publisher_id,
            offset=(packed.nbytes - 1) // PIECE_BYTES * PIECE_BYTES,
            name=self._name,
            sequence=self._sequence,
            least_version=self._highest_version + 1,
        )
        return weights_calls.publish(self._connection, request, packed.pieces(), wait)

    def _await_newer(
        self, known: int, wait_seconds: float | None, stop: threading.Event
    ) -> tuple[int, Any] | None:
        wait_for_version = Wait(
            f"a version of the weights {self._name!r} after {known}",
            stop=stop,
            quiet_seconds=10.0 if wait_seconds is None else math.inf,
        )
        task = f"give the weights {self._name!r}"
        while True:
            found = self._exchange(lambda wait: self._fetch_newer(known, wait), task, stop)
            is_time_up = wait_seconds is not None and wait_for_version.waited >= wait_seconds
            if found is not None or is_time_up:
                return found
            wait_for_version.pause()

    def _fetch_newer(self, known: int, wait: Wait) -> tuple[int, Any] | None:
        entry = self._look_up(wait)
        if entry is None or entry.version <= known:
            return None
        found = self._fetch_slot(entry, wait)
        if found is None:
            weights_calls.ask(self._connection, Load(new_id(), self._name), wait)
            entry = self._look_up(wait)
            if entry is None:  # Its file has turned out to be damaged.
                return None
            found = self._fetch_slot(entry, wait)
        # The version can be too low only after a restart in which the server lost the weights.
        if found is None or found[0] <= known:
            raise Unavailable("The slot has changed since the directory was read.")
        self._note_version(found[0])
        return found

    def _fetch_slot(self, entry: Entry, wait: Wait) -> tuple[int, Any] | None:
        if entry.slot is None:
            return None
        try:
            return weights_calls.fetch(
                self._connection, self._name, entry.slot, packing.unpack, wait
            )
        except DataError as error:
            raise DataError(f"Cannot read the weights {self._name!r}: {error}.") from None

    def _look_up(self, wait: Wait) -> Entry | None:
        """Returns the directory's entry for this name, if the server has any such weights."""
        seen_before = self._highest_version
        directory = weights_calls.read_directory(self._connection)
        if self._name in directory.refusals:
            refusal = directory.refusals[self._name]
            raise SluiceError(f"The server at {self._connection.address} refused. {refusal}")
        entry = directory.entries.get(self._name)
        version = 0 if entry is None else entry.version
        if version < seen_before:
            self._remind(directory, seen_before, wait)
        self._note_version(version)
        return entry

    def _remind(self, directory: Directory, version: int, wait: Wait) -> None:
        """Tells a server that has lost the weights how far their versions had got.

        Otherwise a new publisher would start from 1, and this client would ignore its versions.
        """
        if directory.server_id != self._reminded_server_id:
            weights_calls.ask(self._connection, Remind(new_id(), self._name, version), wait)
            self._reminded_server_id = directory.server_id
