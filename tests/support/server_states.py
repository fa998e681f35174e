"""Server states for tests of the learner's rules, made without a server."""

from sluice_client.wire.state import ServerState, WriterState


def server_state(writer_steps=None, **changes):
    """The state of a server whose live writers have sent these steps, by their ids."""
    writer_steps = writer_steps or {}
    fields = {
        "run_id": "run",
        "server_id": 1,
        "settings": {},
        "block_format": None,
        "longest_sequence": 2,
        "read_once": False,
        "prioritized": False,
        "capacity_steps": 1000,
        "table_steps": {},
        "table_bytes": {},
        "memory_bytes": 0,
        "total_steps": sum(writer_steps.values()),
        "durable_steps": 0,
        "writers": {
            writer: WriterState(steps=steps, alive=True) for writer, steps in writer_steps.items()
        },
        "stopping": False,
    }
    return ServerState(**fields | changes)
