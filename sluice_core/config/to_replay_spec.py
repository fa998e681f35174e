"""Derives what a replay server needs to know from a config."""

import dataclasses

from sluice_client.wire.layout import Layout
from sluice_core.replay_spec import BufferSpec, ReplaySpec

from . import settings
from .schema import Config

_USUAL_SLACK_STEPS = 1000  # Without `slack_samples`, the slack is the samples of so many steps.


def replay_spec(
    config: Config, layout: Layout | None, episode_steps: int | None = None
) -> ReplaySpec:
    """The spec of the replay server that a config describes.

    Args:
        config: The whole config.
        layout: The fields of the rows that its actors write, or None if it has no agent.
        episode_steps: The environment's time limit, if hindsight needs its episodes kept together.
    """
    replay = config.replay
    buffer = buffer_spec(config, episode_steps)
    named_buffers = []
    for name in replay.buffers:
        named = _named_buffer_spec(config, name)
        if replay.holds_demonstrations(name):
            named = _sampled_like(buffer, named)
        named_buffers.append(named)
    saves_tables = bool(replay.tables) and replay.save is not False
    return ReplaySpec(
        buffer=buffer if config.has_blocks else None,
        layout=layout,
        plain_tables=replay.tables,
        snapshot_interval_seconds=replay.snapshot_interval_seconds if saves_tables else None,
        published_settings=settings.of_learner_and_server(config),
        saved_settings=settings.of_saved_replay(config),
        named_buffers=tuple(named_buffers),
    )


def buffer_spec(config: Config, episode_steps: int | None = None) -> BufferSpec:
    """The part of `replay_spec` that describes the buffer `training_table`."""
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
        warmup_steps=config.reader_warmup_steps,
        max_episode_steps=episode_steps,
        storage=replay.storage,
        check_disk=replay.check_disk,
        is_reverb_readable=replay.reverb_readable,
    )


def _sampled_like(training: BufferSpec, demonstrations: BufferSpec) -> BufferSpec:
    """Fits the buffer of demonstrations to a learner that samples it as it does `training`."""
    episode_steps = max(training.max_episode_steps or 0, demonstrations.max_episode_steps or 0)
    return dataclasses.replace(
        demonstrations,
        longest_sequence=max(training.longest_sequence, demonstrations.longest_sequence),
        frame_stack=training.frame_stack,
        prioritized=training.prioritized,
        max_episode_steps=episode_steps or None,
    )


def _named_buffer_spec(config: Config, name: str) -> BufferSpec:
    buffer = config.replay.buffers[name]
    usual_slack = _USUAL_SLACK_STEPS * (buffer.samples_per_insert or 0)
    can_be_saved = buffer.queue or not buffer.read_once
    return BufferSpec(
        name=name,
        capacity_steps=int(buffer.capacity_steps),
        longest_sequence=buffer.sequence_length,
        frame_stack=1,
        block_length=None,
        read_once=buffer.read_once or buffer.queue,
        prioritized=buffer.prioritized,
        priority_exponent=buffer.priority_exponent,
        feeds_normalization_table=False,
        journaled=can_be_saved and config.replay.save is not False,
        peak_steps=int(buffer.capacity_steps),
        peak_steps_key=f"replay.buffers.{name}.capacity_steps",
        check_memory=config.replay.check_memory,
        open_blocks_mb=config.replay.open_blocks_mb,
        silence_seconds=config.actors.silence_seconds,
        warmup_steps=buffer.warmup_steps,
        samples_per_insert=buffer.samples_per_insert,
        slack_samples=buffer.slack_samples or usual_slack,
        is_queue=buffer.queue,
        max_episode_steps=buffer.max_episode_steps,
        newest_steps=buffer.newest_steps,
        storage=buffer.storage,
        check_disk=config.replay.check_disk,
        is_reverb_readable=False,
    )
