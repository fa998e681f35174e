"""Declares the config's keys, each with its type, bounds and default.

The `env` section is in `env.py`, and each algorithm declares its own `agent` section.
docs/config.md explains every key.
"""

import enum
import functools
import operator
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
from msgspec import Meta

from sluice_client.wire.tables import NORMALIZATION_TABLE, TRAINING_TABLE
from sluice_core.algorithms import registry
from sluice_core.algorithms.declaration import Algorithm, ReplayNeeds
from sluice_core.replay_spec import Storage, TableConfig
from sluice_core.validation import (
    Count,
    CountOrZero,
    Fraction,
    Positive,
    PositiveFraction,
    Seconds,
    Section,
    Size,
)

from .env import EnvConfig

VERSION = 1  # Of the config's format.

if TYPE_CHECKING:
    AgentConfig = Algorithm
else:  # One of the registered declarations, chosen by `agent.type`.
    AgentConfig = functools.reduce(operator.or_, registry.registered())


class _Default(enum.IntEnum):
    """Defaults that act as plain numbers, but can be told from the same number when it is given."""

    CAPACITY_STEPS = 1_000_000
    WARMUP_STEPS = 1000


_PriorityExponent = Annotated[float, Meta(ge=0, le=4)]


class BufferConfig(Section, frozen=True, kw_only=True):
    """One entry of `replay.buffers`: a named buffer for the user's own writers and readers."""

    capacity_steps: Count = _Default.CAPACITY_STEPS
    sequence_length: Size = 2
    prioritized: bool = False
    priority_exponent: _PriorityExponent = 0.6
    read_once: bool = False
    warmup_steps: CountOrZero = 1
    samples_per_insert: Positive | None = None
    slack_samples: Positive | None = None
    queue: bool = False
    max_episode_steps: Size | None = None
    newest_steps: Count | None = None
    storage: Storage = "memory"

    @property
    def has_default_capacity(self) -> bool:
        """Whether `capacity_steps` was left out, so that a run folder's own may take its place."""
        return self.capacity_steps is _Default.CAPACITY_STEPS


class HindsightConfig(Section, frozen=True, kw_only=True):
    """The `replay.hindsight` section: how the learner gives transitions goals that were achieved.

    Attributes:
        strategy: With "future", a new goal is what a random step achieved, from the transition's
            first to its episode's last. With "final", it is what the last achieved.
        share: The probability that a transition gets a new goal.
    """

    strategy: Literal["future", "final"] = "future"
    share: Fraction = 0.8


class DemonstrationsConfig(Section, frozen=True, kw_only=True):
    """The `replay.demonstrations` section: a named buffer that has a part in every batch.

    Attributes:
        buffer: Its name in `replay.buffers`.
        share: Its share of each batch. The rest comes from `training_table`.
    """

    buffer: str
    share: PositiveFraction = 0.25


class ReplayConfig(Section, frozen=True, kw_only=True):
    """The `replay` section: what the server holds, how it is sampled and whether it is saved.

    A section that is None is switched off. Any other key that is None is decided from the rest of
    the config, as `Config.read_once` is.
    """

    capacity_steps: Count = _Default.CAPACITY_STEPS
    warmup_steps: CountOrZero = _Default.WARMUP_STEPS
    sequence_length: Size = 2
    block_length: Size | None = None
    read_once: bool | None = None
    feed_normalization_table: bool | None = None
    prioritized: bool = False
    priority_exponent: _PriorityExponent = 0.6
    importance_exponent: Fraction = 0.4
    hindsight: HindsightConfig | None = None
    demonstrations: DemonstrationsConfig | None = None
    save: bool | None = None
    snapshot_interval_seconds: Seconds = 300.0
    storage: Storage = "memory"
    reverb_readable: bool = True
    check_memory: bool = True
    check_disk: bool = True
    open_blocks_mb: Count | None = None
    tables: dict[str, TableConfig] = msgspec.field(default_factory=dict)
    buffers: dict[str, BufferConfig] = msgspec.field(default_factory=dict)

    @property
    def has_default_capacity(self) -> bool:
        """Whether `capacity_steps` was left out, so that a run folder's own may take its place."""
        return self.capacity_steps is _Default.CAPACITY_STEPS

    def holds_demonstrations(self, buffer: str) -> bool:
        """Whether the buffer of this name is the one that `demonstrations` names."""
        return self.demonstrations is not None and self.demonstrations.buffer == buffer


class ActorsConfig(Section, frozen=True, kw_only=True):
    """The `actors` section: how many actors collect steps, and how often they send them."""

    count: Size = 2
    envs_per_actor: Size = 4
    flush_interval: Count | Literal["auto"] = 100
    silence_seconds: Annotated[float, Meta(ge=2, le=10**9)] = 10.0


class LearnerConfig(Section, frozen=True, kw_only=True):
    """The `learner` section: how long it trains, and when it logs, saves and evaluates."""

    max_steps: CountOrZero = 1_000_000
    offline_updates: CountOrZero = 0
    device: Literal["auto", "cpu", "gpu"] = "auto"
    compile: bool | None = None
    mixed_precision: bool = False
    log_interval: Count = 1000
    checkpoint_interval: Count = 10_000
    keep_checkpoints: Count = 3
    eval_interval: CountOrZero = 0
    eval_episodes: Size = 10
    init_from: str | None = None


class Config(Section, frozen=True, kw_only=True):
    """A whole config. One without an `agent` can only run a replay server."""

    version: int = VERSION
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    connect_timeout_seconds: Seconds = 300.0
    max_restarts: CountOrZero = 5
    env: EnvConfig | None = None
    agent: AgentConfig | None = None
    replay: ReplayConfig = ReplayConfig()
    actors: ActorsConfig = ActorsConfig()
    learner: LearnerConfig = LearnerConfig()

    @property
    def has_blocks(self) -> bool:
        """Whether the server cuts rows into blocks, which it stores in two tables of its own.

        It does not if one of `replay.tables`, the user's plain Reverb tables, takes either name.
        """
        return self.replay.tables.keys().isdisjoint([TRAINING_TABLE, NORMALIZATION_TABLE])

    @property
    def replay_needs(self) -> ReplayNeeds:
        """What the agent asks of replay. Without an agent, nothing in particular."""
        return ReplayNeeds() if self.agent is None else self.agent.replay_needs

    @property
    def rollout_steps(self) -> int | None:
        """The steps that an on-policy agent collects with each policy, and None for any other."""
        return self.replay_needs.rollout_steps

    @property
    def read_once(self) -> bool:
        """Whether sampling a block removes it from replay, as an on-policy agent needs."""
        return self.rollout_steps is not None or bool(self.replay.read_once)

    @property
    def reader_warmup_steps(self) -> int:
        """The steps that `training_table` must hold before a `Reader` samples it.

        The default of `replay.warmup_steps` is meant for an agent, so without one it is ignored.
        """
        replay = self.replay
        is_unasked_for = self.agent is None and replay.warmup_steps is _Default.WARMUP_STEPS
        if self.read_once or is_unasked_for:
            return 1
        return int(min(replay.warmup_steps, replay.capacity_steps))

    @property
    def feeds_normalization_table(self) -> bool:
        """Whether each block also goes to `normalization_table`. An agent decides this itself."""
        if self.agent is not None:
            return self.replay_needs.normalization_table
        return bool(self.replay.feed_normalization_table)

    @property
    def keeps_journal(self) -> bool:
        """Whether the server saves the rows that it receives, to restore replay after a restart."""
        return self.has_blocks and not self.read_once and self.replay.save is not False
