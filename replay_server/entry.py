"""Turns a config into a `ReplaySpec`. Past this, a server sees no config, agent or environment."""

from sluice_core.config.schema import Config
from sluice_core.config.to_replay_spec import replay_spec
from sluice_core.envs import goals
from sluice_core.envs.task import make_task
from sluice_core.replay_spec import ReplaySpec
from sluice_core.server_image import require_full_installation


def spec_for(config: Config) -> ReplaySpec:
    """The spec of the server that a config describes.

    If the config has an agent, this makes its environment once, to find the layout of its rows.
    """
    layout = None if config.agent is None else make_task(config).layout
    return replay_spec(config, layout, goals.longest_episode(config))


def check_installation(config: Config, *, has_run_dir: bool) -> None:
    """Raises `ConfigError` if this is the server image, and the config needs more than it has."""
    if config.agent is not None:
        require_full_installation(
            "A config with an agent", "give a --config that has only a replay section"
        )
    saves_plain_tables = replay_spec(config, None).snapshot_interval_seconds is not None
    if has_run_dir and saves_plain_tables:
        require_full_installation(
            "Saving the plain tables in replay.tables", "put their data in replay.buffers"
        )
