"""Writes a recorder's calls to a buffer. A call is one row (time step) for each environment."""

from collections.abc import Sequence
from typing import Any, Literal

from sluice_client import arguments
from sluice_client.errors import ConfigError
from sluice_client.wire.layout import Layout
from sluice_client.wire.state import ServerState
from sluice_client.writing.hosted_writer import HostedWriter
from sluice_client.writing.row_writer import RowWriter
from sluice_client.writing.shard_choice import ShardChoice

from .env_rows import Call


class CallWriter:
    """Checks a recorder's arguments, and hands its calls to this process's `RowWriter`.

    Making one blocks until the server answers. It is for one thread at a time. `Writer` describes
    the arguments that follow `envs`.

    Raises:
        ConfigError: An argument is bad, or the buffer is missing or holds other rows.
        WaitTimeout: The server did not answer in time.
    """

    def __init__(
        self,
        address: Any,
        layout: Layout,
        envs: int,
        *,
        buffer: str,
        flush_interval: int | Literal["auto"],
        timeout_seconds: float | None,
    ) -> None:
        self._layout = layout
        self._envs = envs
        self._buffer = arguments.stored_name("buffer", buffer)
        self._flush_interval = arguments.flush_interval(flush_interval)
        self._timeout_seconds = arguments.timeout(timeout_seconds)
        self._shards = ShardChoice(arguments.addresses_of(address), buffer, self._timeout_seconds)
        self._hosted = HostedWriter[None]("recorder", waits_after_errors=True)
        self._choose_shard()  # A buffer with other rows is refused now, and not at the first reset.

    def check_not_closed(self) -> None:
        """Raises `ConfigError` after `close`."""
        self._hosted.check_not_closed()

    def write(self, calls: Sequence[Call]) -> None:
        """Takes the calls, and waits while the server is behind. Raises as `Writer.add` does."""
        _, writer = self._hosted.opened or self._open()
        for call in calls[:-1]:  # A time-out here would lose the calls that follow.
            writer.append_without_waiting(*call)
        writer.append(*calls[-1])

    def flush(self) -> None:
        """Waits until readers can have every row so far."""
        self._hosted.flush()

    def close(self, error_type: object = None) -> None:
        """Waits until every row is saved. `error_type` is that which is ending a `with` block."""
        self._hosted.leave_context(error_type)

    def _open(self) -> tuple[None, RowWriter]:
        address, state = self._choose_shard()
        writer = RowWriter(
            address,
            self._layout,
            self._envs,
            flush_interval=self._flush_interval,
            timeout_seconds=self._timeout_seconds,
            buffer=self._buffer,
            most_message_rows=state.flow.most_message_steps,
            make_available_when_idle=True,
        )
        return self._hosted.adopt(None, writer)

    def _choose_shard(self) -> tuple[str, ServerState]:
        address, state = self._shards.choose()
        if state.block_format is not None:
            self._check_fits(state.block_format.layout, state.block_format.frame_stack)
        return address, state

    def _check_fits(self, stored: Layout, frame_stack: int) -> None:
        difference = self._layout.difference(stored, "in the buffer")
        if difference is None:
            return
        fix = "Record an environment with the same spaces, or use another buffer."
        if stored.alignment != "gymnasium":
            fix = "Use another buffer."
        elif any(field.path[0] == "extras" for field in stored.fields):
            fix = (
                "The server's agent needs values that only its own policy gives, as PPO does. "
                "Use SAC or DQN, or another buffer."
            )
        elif frame_stack > 1:
            fix += " The buffer stores single frames, so stack them outside the recorder."
        raise ConfigError(f"This environment does not fit {self._buffer}: {difference}. {fix}")
