"""The server's side of the socket to the script that started it."""

import contextlib
import logging
import os
import queue
import select
import socket
import sys
import threading
from typing import Self

from . import messages

_POLL_SECONDS = 0.05


class ParentLink(logging.Handler):
    """Sends events and log records to the parent, and tells when the parent wants no more.

    Any thread may call `send` or log, and neither blocks: a thread of the link's own writes to the
    socket, so a script that is busy or suspended does not hold up its server. Leaving the context
    waits until all is sent, or the parent has died.
    """

    def __init__(self, connection: socket.socket, parent_pid: int) -> None:
        super().__init__()
        self._connection = connection
        self._parent_pid = parent_pid
        self._unsent: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()  # None ends them.
        self._sender = threading.Thread(target=self._send_all, daemon=True)

    def __enter__(self) -> Self:
        self._sender.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._unsent.put(None)
        while self._sender.is_alive() and self.is_parent_alive:
            self._sender.join(_POLL_SECONDS)

    @property
    def is_parent_alive(self) -> bool:
        """Whether the parent still runs. The socket cannot tell, as a worker may hold it open."""
        return os.getppid() == self._parent_pid

    def receive_start(self) -> messages.Start | None:
        """Blocks until the parent has said what to serve. Returns None if it stops first."""
        line = b""
        while not line.endswith(b"\n"):
            received = self._receive()
            if not received:
                return None
            line += received
        return messages.decode_start(line)

    def await_stop(self) -> None:
        """Blocks until the parent asks for a stop, or has died."""
        self._receive()

    def send(self, event: messages.Event) -> None:
        """Queues an event for the parent."""
        self._unsent.put(messages.encode(event))

    def emit(self, record: logging.LogRecord) -> None:
        """Passes a record to the parent's logger or, with no parent, shows it if it is grave."""
        if self.is_parent_alive:
            self.send(messages.Logged(record.levelno, self.format(record)))
        elif record.levelno >= logging.WARNING:
            with contextlib.suppress(OSError):  # The terminal may have gone too.
                print(self.format(record), file=sys.stderr)

    def _receive(self) -> bytes:
        """Blocks for the next bytes. There are none once the parent has shut its side, or died."""
        with contextlib.suppress(ConnectionError):
            while self.is_parent_alive:
                readable, _, _ = select.select([self._connection], [], [], _POLL_SECONDS)
                if readable:
                    return self._connection.recv(messages.BYTES_PER_READ)
        return b""

    def _send_all(self) -> None:
        with contextlib.suppress(ConnectionError):
            while (line := self._unsent.get()) is not None:
                self._connection.sendall(line)
