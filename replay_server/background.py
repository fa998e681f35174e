"""Runs one of the server's jobs in a thread, and lets it finish saving when the server closes."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from sluice_client.waiting import Wait

_POLL_SECONDS = 0.5


@contextlib.contextmanager
def running(
    name: str,
    work: Callable[[], None],
    *,
    ask_to_finish: Callable[[], None],
    on_failure: Callable[[str, Exception], None],
) -> Iterator[None]:
    """Runs `work` in a new thread. Leaving the context blocks until it has returned.

    Args:
        name: What the job is called in messages, such as "ingest".
        work: The job.
        ask_to_finish: Makes `work` return. The thread that leaves the context calls it.
        on_failure: Is called in the new thread, with `name` and the error, if `work` raises one.
    """

    def run() -> None:
        try:
            work()
        except Exception as error:
            on_failure(name, error)

    thread = threading.Thread(target=run, name=f"sluice {name}", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ask_to_finish()
        wait = Wait(f"{name} to finish saving")
        while thread.is_alive():
            thread.join(_POLL_SECONDS)
            wait.check()
