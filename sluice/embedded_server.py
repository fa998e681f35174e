"""The public `ReplayServer`, which runs a server for as long as the user's script needs one."""

import operator
import os
from pathlib import Path
from typing import Self

from replay_server import entry
from sluice_core.config import loader
from sluice_core.config.schema import Config
from sluice_core.runs.saved_capacity import with_saved_capacity

from .server_process.handle import ServerProcess
from .server_process.messages import Start


class ReplayServer:
    """A replay server for this script. It serves from when it is made until it is closed.

    Making one blocks until the replay in `run_dir` has been restored. The server runs in a child
    process, which saves and ends when this one does, even if this one is killed. The script may
    fork: a worker can use the server, but cannot stop it.

    Args:
        config: A preset's name, a YAML file's path, or a dict with the same keys.
        port: The port to listen on. 0 picks a free one.
        run_dir: Where replay is saved and restored from. Without it, nothing is saved. A config
            that gives no `replay.capacity_steps` keeps the folder's.
        listen: "loopback", or "all" for every interface, with no authentication.

    Attributes:
        address: Where clients on this machine reach it, as HOST:PORT.
        port: The port that it listens on.

    Raises:
        SluiceError: The config cannot work, the port or the folder is in use, or the folder holds
            another run's replay.
    """

    def __init__(
        self,
        config: loader.Source | Config,
        *,
        port: int = 0,
        run_dir: str | os.PathLike[str] | None = None,
        listen: str = "loopback",
    ) -> None:
        if not isinstance(config, Config):
            config = loader.load(config)
        folder = None if run_dir is None else Path(run_dir).absolute()
        config = with_saved_capacity(config, folder)
        start = Start(
            spec=entry.spec_for(config),  # Only this process may know the environment or the agent.
            port=operator.index(port),
            run_dir=None if folder is None else str(folder),
            listen=str(listen),
        )
        self._process = ServerProcess(start)
        self.address = self._process.address
        self.port = self._process.port

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops the server, and waits until it has saved its replay.

        If the server failed while it ran, for example on a full disk, this raises that error. In a
        forked worker it does nothing.
        """
        self._process.close()
