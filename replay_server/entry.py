"""The server's entry point: the only step at which it sees a config, an agent or an environment."""

from sluice_core.config.schema import Config
from sluice_core.config.to_replay_spec import replay_spec
from sluice_core.envs.task import describe
from sluice_core.replay_spec import ReplaySpec


def spec_for(config: Config) -> ReplaySpec:
    """The spec of a config's server. With an agent, it makes the environment to find the layout."""
    layout = None if config.agent is None else describe(config).layout
    return replay_spec(config, layout)
