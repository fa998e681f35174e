"""Restores one of Reverb's own checkpoints and exits, for `benchmarks.journal` to time.

python -m benchmarks.reverb_restore FOLDER BLOCKS
"""

import os
import sys

import reverb

from replay_server.backend import listener, tables
from replay_server.entry import spec_for
from sluice_core.config.schema import Config


def main(folder: str, expected_blocks: int) -> None:
    """Starts a Reverb server on the latest checkpoint in `folder`, and checks its table's size."""
    checkpointer = reverb.checkpointers.DefaultCheckpointer(folder).internal_checkpointer()
    with listener.reserved_port() as port:  # Reverb restores before it listens.
        _server = reverb.pybind.Server(tables.build(spec_for(Config()), None), port, checkpointer)
    listener.restrict(port, loopback_only=True)
    table = reverb.Client(f"127.0.0.1:{port}").server_info(timeout=60)["training_table"]
    assert table.current_size == expected_blocks
    os._exit(0)  # Freeing the tables is no part of restoring them.


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
