"""The trials. Each is given a way to start a server on one folder, and yields its findings."""

import concurrent.futures
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import msgspec

from replay_server.durability import journal_files
from sluice_client.network.connection import Connection
from sluice_client.waiting import Wait
from sluice_client.wire import chunks
from sluice_client.wire import message as messages
from sluice_client.wire.tables import INBOX, TRAINING_TABLE

from . import writers
from .capped_server import CappedServer

Start = Callable[[int], AbstractContextManager[CappedServer]]  # Takes the capacity in steps.
Findings = Iterator[tuple[str, str]]

_FRAMES_CAPACITY = 20_000
_HUGE_ENVS = 4096
_CROWD_ENVS = 256
_CROWD_CALLS = 20
_DYING_ENVS = 200
_DYING_CALLS = 60
_RETURN_SECONDS = 60
_BRIEF_STEPS = 3
_TIMED_WRITERS = 500


class _Cost(NamedTuple):
    """What one short-lived writer takes, in milliseconds."""

    median: float  # From its start to its end.
    server_cpu: float
    writer_cpu: float


def huge_calls(start: Start, calls: int) -> Findings:
    """One writer sends calls of 4,096 frames, and the server is then killed and started again."""
    with start(_FRAMES_CAPACITY) as server:
        refusal = writers.write_frames(server.address, _HUGE_ENVS, calls)
        if refusal is not None:
            yield "refused", refusal
        yield from _steps_and_peak(server, _HUGE_ENVS * calls)
        server.kill()
    yield from _restart(start)


def crowd(start: Start, count: int) -> Findings:
    """Many writers send calls of 256 frames at once, faster than the server can store them."""
    with start(_FRAMES_CAPACITY) as server, concurrent.futures.ThreadPoolExecutor(count) as pool:
        futures = [
            pool.submit(writers.write_frames, server.address, _CROWD_ENVS, _CROWD_CALLS)
            for _ in range(count)
        ]
        served = sum(future.result() is None for future in futures)
        yield "writers served, and refused", f"{served}, {count - served}"
        yield from _steps_and_peak(server, served * _CROWD_ENVS * _CROWD_CALLS)
        server.kill()
    yield from _restart(start)


def dying_writers(start: Start, count: int) -> Findings:
    """Writers of 200 frames a call are killed in turn, beside a table that is already full."""
    with start(_FRAMES_CAPACITY) as server:
        filling_calls = 2 * _FRAMES_CAPACITY // _DYING_ENVS
        writers.write_frames(server.address, _DYING_ENVS // 10, 10 * filling_calls)
        before = server.megabytes()
        for _ in range(count):
            writer = multiprocessing.get_context("spawn").Process(
                target=writers.write_frames_and_die,
                args=(server.address, _DYING_ENVS, _DYING_CALLS),
            )
            writer.start()
            writer.join()
            server.state()
        time.sleep(_RETURN_SECONDS)
        after = server.megabytes()
        yield "MB before, and a minute after", f"{before:,.0f}, {after:,.0f}"
        yield "memory after / before", f"{after / before:.2f}"
        yield from _steps_and_peak(server, _DYING_ENVS * (filling_calls + count * _DYING_CALLS))
        server.kill()
    yield from _restart(start)


def brief_writers(start: Start, count: int, run_dir: Path) -> Findings:
    """Writers connect, send three steps and close, one after another."""
    capacity_steps = 1_000_000
    journal = run_dir / "replay" / journal_files.FOLDER
    with start(capacity_steps) as server:
        _cost(server)  # The first writers find the server's list of writers empty.
        early = _cost(server)
        early_sizes = _sizes(server, journal)
        for _ in range(count - 3 * _TIMED_WRITERS):
            writers.write_briefly(server.address, _BRIEF_STEPS)
        late = _cost(server)
        for name, first, last in zip(_Cost._fields, early, late, strict=True):
            yield f"ms a writer ({name}), early and late", f"{first:.1f}, {last:.1f}"
        for name, size in _sizes(server, journal).items():
            yield f"{name}, early and late", f"{early_sizes[name]:,.0f}, {size:,.0f}"
        server.kill()
    with start(capacity_steps) as server:
        restarted = ", ".join(f"{cost:.1f}" for cost in _cost(server))
        yield "the three costs after a crash and a restart", restarted
        _resend_first_message(server, journal)
        sent = (max(count, 3 * _TIMED_WRITERS) + _TIMED_WRITERS) * _BRIEF_STEPS
        held = server.state().table_steps[TRAINING_TABLE]
        yield "steps sent, and held after the first is sent again", f"{sent:,}, {held:,}"


def _steps_and_peak(server: CappedServer, sent: int) -> Findings:
    state = server.state()
    yield "steps sent, and saved", f"{sent:,}, {state.durable_steps:,}"
    yield "steps in the table", f"{state.table_steps[TRAINING_TABLE]:,}"
    yield "peak MB", f"{server.megabytes(peak=True):,.0f}"


def _restart(start: Start) -> Findings:
    with start(_FRAMES_CAPACITY) as server:
        held = server.state().table_steps[TRAINING_TABLE]
        yield "steps in the table after a restart", f"{held:,}"
        yield "peak MB of the restart", f"{server.megabytes(peak=True):,.0f}"


def _cost(server: CappedServer) -> _Cost:
    server_before = server.cpu_seconds()
    writer_before = time.process_time()
    seconds = [writers.write_briefly(server.address, _BRIEF_STEPS) for _ in range(_TIMED_WRITERS)]
    return _Cost(
        median=1e3 * statistics.median(seconds),
        server_cpu=1e3 * (server.cpu_seconds() - server_before) / _TIMED_WRITERS,
        writer_cpu=1e3 * (time.process_time() - writer_before) / _TIMED_WRITERS,
    )


def _sizes(server: CappedServer, journal: Path) -> dict[str, float]:
    state = server.state()
    return {
        "kB of state": len(msgspec.json.encode(state)) / 1e3,
        "kB of index": (journal / journal_files.INDEX).stat().st_size / 1e3,
        "kB of pages of marks": sum(path.stat().st_size for path in journal.glob("marks-*")) / 1e3,
        "MB of server": server.megabytes(),
    }


def _resend_first_message(server: CappedServer, journal: Path) -> None:
    """Sends the journal's oldest message again, and waits until the server has dealt with it."""
    oldest = next(journal_files.read_all(journal, None))
    data = bytes(oldest.records[0].payload)
    writer = messages.decode_header(data).writer
    wait = Wait("the server to take a duplicate", timeout_seconds=_RETURN_SECONDS)
    with Connection(server.address) as connection, connection.open_inserts() as stream:
        stream.send(chunks.bytes_request(INBOX, data))
        while not stream.wait(1.0) or writer not in server.state().writers:
            wait.pause()
