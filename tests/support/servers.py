"""A server in the test's own process, for tests that start many or that change its parts.

A `ReplayServer` is a child process, which takes seconds to start if it must import TensorFlow to
save plain tables.
"""

from replay_server.server import Server
from sluice_core.config import loader
from sluice_core.config.to_replay_spec import replay_spec


def server_in_this_process(config, *, port=0, run_dir=None):
    """Starts a server from a config that has no agent."""
    spec = replay_spec(loader.load(config), layout=None)
    return Server(spec, port=port, run_dir=run_dir, listen="loopback")
