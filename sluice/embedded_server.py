"""The public `ReplayServer`, which runs a server inside the user's own process."""

import os
from pathlib import Path
from typing import Self

from replay_server import entry
from replay_server.server import Server
from sluice_core.config import loader
from sluice_core.config.schema import Config
from sluice_core.runs.saved_capacity import with_saved_capacity


class ReplayServer:
    """A replay server inside this process. It serves from when it is made until it is closed.

    Making one blocks until the replay in `run_dir` has been restored.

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
        self._server = Server(entry.spec_for(config), port=port, run_dir=folder, listen=listen)
        self.address = self._server.address
        self.port = self._server.port

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops the server, and waits until it has saved its replay.

        If the server failed while it ran, for example on a full disk, this raises that error.
        """
        self._server.close()
