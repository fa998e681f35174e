"""Derives what a replay server needs to know from a config."""

from sluice_client.wire.layout import Layout
from sluice_core.replay_spec import BufferSpec, ReplaySpec

from . import settings
from .schema import Config


def replay_spec(config: Config, layout: Layout | None) -> ReplaySpec:
    """The spec of the replay server that a config describes.

    Args:
        config: The whole config.
        layout: The fields of the rows that its actors write, or None if it has no agent.
    """
    replay = config.replay
    saves_tables = bool(replay.tables) and replay.save is not False
    return ReplaySpec(
        buffer=buffer_spec(config) if config.has_blocks else None,
        layout=layout,
        plain_tables=replay.tables,
        snapshot_interval_seconds=replay.snapshot_interval_seconds if saves_tables else None,
        published_settings=settings.of_learner_and_server(config),
        saved_settings=settings.of_saved_replay(config),
    )


def buffer_spec(config: Config) -> BufferSpec:
    """The part of the spec that describes the config's replay buffer."""
    replay = config.replay
    needs = config.replay_needs
    capacity_steps = int(replay.capacity_steps)
    # An on-policy learner empties the tables after each rollout.
    peak_steps = needs.rollout_steps or capacity_steps
    peak_steps_key = "agent.rollout_steps" if needs.rollout_steps else "replay.capacity_steps"
    return BufferSpec(
        capacity_steps=capacity_steps,
        longest_sequence=max(replay.sequence_length, needs.n_step),
        frame_stack=config.env.frame_stack if config.env and config.agent else 1,
        block_length=replay.block_length,
        read_once=config.read_once,
        prioritized=replay.prioritized,
        priority_exponent=replay.priority_exponent,
        feeds_normalization_table=config.feeds_normalization_table,
        journaled=config.keeps_journal,
        peak_steps=peak_steps,
        peak_steps_key=peak_steps_key,
        check_memory=replay.check_memory,
        open_blocks_mb=replay.open_blocks_mb,
        silence_seconds=config.actors.silence_seconds,
    )
