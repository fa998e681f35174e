"""Times eight writer processes and a reader that share one buffer over TCP, all at full speed.

Sluice is set against TorchRL's remote buffer, and against Reverb with its own client. Each of
those runs as it is usually used, and also batched by hand, with calls about as large as Sluice's.
"""

import collections
import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from . import harness, peers, sampling
from .peers import Conversation
from .peers.buffer_work import BATCH_SIZE, REMOTE_CAPACITY, STEPS_PER_WRITE
from .results import Results
from .tables import Comparison

_WRITERS = 8
_LEAST_SECONDS = 5.0  # Ten processes on few cores take a while to settle.


class _Clients(NamedTuple):
    """The processes of one side, all ready to work."""

    writers: list[Conversation]
    reader: Conversation

    def count_received(self) -> int:
        """Returns all the steps that the server has ever taken in, as the reader finds out."""
        return self.reader.ask(0)["received_steps"]


def compare(rounds: int, seconds: float) -> Results:
    """The rates of writing and of sampling, which go on at the same time."""
    seconds = max(seconds, _LEAST_SECONDS)
    written = collections.defaultdict(list)
    sampled = collections.defaultdict(list)
    with contextlib.ExitStack() as stack:
        run_dir = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        starts = {
            "Sluice": _sluice(run_dir=None),
            "TorchRL over RPC": _torchrl(is_batched=False),
            "TorchRL over RPC, batched by hand": _torchrl(is_batched=True),
            "Reverb": _reverb(is_batched=False),
            "Reverb, batched by hand": _reverb(is_batched=True),
            "Sluice, saving to disk": _sluice(run_dir),
        }
        sides = {name: stack.enter_context(start) for name, start in starts.items()}
        for clients in sides.values():
            _measure(clients, seconds)  # It warms up.
        for _ in range(rounds):
            for name, clients in sides.items():
                write_rate, sample_rate = _measure(clients, seconds)
                written[name].append(write_rate)
                sampled[name].append(sample_rate)
    works = {"Steps/s from eight writers": written, "Transitions/s read meanwhile": sampled}
    comparisons = [
        Comparison(work, peer, rates["Sluice"], rates[peer])
        for work, rates in works.items()
        for peer in sides
        if peer != "Sluice"
    ]
    return Results(comparisons)


def _measure(clients: _Clients, seconds: float) -> tuple[float, float]:
    """Steps written a second, until the server has them all, and transitions sampled a second."""
    received_before = clients.count_received()
    for client in (*clients.writers, clients.reader):
        client.send(seconds)
    writes = [writer.receive() for writer in clients.writers]
    reads = clients.reader.receive()
    steps = STEPS_PER_WRITE * sum(answer["calls"] for answer in writes)
    received = clients.count_received() - received_before
    if received != steps:
        raise AssertionError(f"The writers wrote {steps} steps, but the server has {received}.")
    write_seconds = max(answer["seconds"] for answer in writes)
    return steps / write_seconds, BATCH_SIZE * reads["calls"] / reads["seconds"]


@contextlib.contextmanager
def _sluice(run_dir: Path | None) -> Iterator[_Clients]:
    with (
        sampling.filled_server({"capacity_steps": REMOTE_CAPACITY}, run_dir) as server,
        _clients("sluice_remote", [(server.address,)] * (_WRITERS + 1)) as clients,
    ):
        yield clients


@contextlib.contextmanager
def _reverb(*, is_batched: bool) -> Iterator[_Clients]:
    """A server with one plain table is Reverb's own, with nothing of Sluice's in a step's way."""
    most_items = REMOTE_CAPACITY // STEPS_PER_WRITE if is_batched else REMOTE_CAPACITY
    with harness.server({"replay": {"tables": {"items": {"max_size": most_items}}}}) as server:
        arguments = [(server.address,)] * (_WRITERS + 1)
        with _clients("reverb_remote", arguments, is_batched=is_batched) as clients:
            yield clients


@contextlib.contextmanager
def _torchrl(*, is_batched: bool) -> Iterator[_Clients]:
    processes = _WRITERS + 2
    with tempfile.TemporaryDirectory() as folder:
        server, *others = [(f"{folder}/meeting", rank, processes) for rank in range(processes)]
        with (
            peers.conversation("torchrl_remote", "serving", *server),
            _clients("torchrl_remote", others, is_batched=is_batched) as clients,
        ):
            yield clients


@contextlib.contextmanager
def _clients(
    script: str, arguments: list[tuple], *, is_batched: bool = False
) -> Iterator[_Clients]:
    """Starts the writers and then the reader, each with its entry of `arguments`."""
    works = ["extending"] * _WRITERS + ["uniform"]
    if is_batched:
        works = [f"{work}_batched" for work in works]
    with contextlib.ExitStack() as stack:
        started = [
            stack.enter_context(peers.conversation(script, work, *own_arguments))
            for work, own_arguments in zip(works, arguments, strict=True)
        ]
        for client in started:
            client.receive()
        yield _Clients(started[:-1], started[-1])
