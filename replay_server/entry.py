"""Turns a config into a `ReplaySpec`. Past this, a server sees no config, agent or environment."""

from sluice_core.config.schema import Config
from sluice_core.config.to_replay_spec import replay_spec
from sluice_core.envs.task import make_task
from sluice_core.replay_spec import ReplaySpec


def spec_for(config: Config) -> ReplaySpec:
    """The spec of the server that a config describes.

    If the config has an agent, this makes its environment once, to find the layout of its rows.
    """
    layout = None if config.agent is None else make_task(config).layout
    return replay_spec(config, layout)
