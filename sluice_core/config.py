"""Every config key, with its type, bounds and default. docs/config.md explains them."""

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Annotated, Literal

from .blocks import NORMALIZATION_TABLE, TRAINING_TABLE
from .config_agents import AgentConfig, CustomConfig, DqnConfig, PpoConfig, SacConfig
from .config_bounds import (
    Bounds,
    Count,
    CountOrZero,
    Fraction,
    NonNegative,
    Positive,
    Seconds,
    Size,
)
from .config_env import EnvConfig

VERSION = 1

Selector = Literal["uniform", "fifo", "lifo", "prioritized", "max_heap", "min_heap"]


@dataclass(frozen=True, kw_only=True)
class RateLimiterConfig:
    type: Literal["min_size", "queue", "sample_to_insert_ratio"] = "min_size"
    min_size: Count = 1
    samples_per_insert: Positive | None = None
    error_buffer: Positive | None = None


@dataclass(frozen=True, kw_only=True)
class TableConfig:
    max_size: Count
    sampler: Selector = "uniform"
    remover: Selector = "fifo"
    priority_exponent: NonNegative = 1.0
    max_times_sampled: Annotated[int, Bounds(least=0, most=2**31 - 1)] = 0
    rate_limiter: RateLimiterConfig = RateLimiterConfig()


@dataclass(frozen=True, kw_only=True)
class ReplayConfig:
    capacity_steps: Count = 1_000_000
    warmup_steps: CountOrZero = 1000
    sequence_length: Size = 2
    block_length: Size | None = None
    read_once: bool | None = None
    feed_normalization_table: bool | None = None
    prioritized: bool = False
    priority_exponent: Annotated[float, Bounds(least=0, most=4)] = 0.6
    importance_exponent: Fraction = 0.4
    save: bool | None = None
    snapshot_interval_seconds: Seconds = 300.0
    check_memory: bool = True
    tables: dict[str, TableConfig] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ActorsConfig:
    count: Size = 2
    envs_per_actor: Size = 4
    flush_interval: Count | Literal["auto"] = 100
    silence_seconds: Annotated[float, Bounds(least=2, most=10**9)] = 10.0


@dataclass(frozen=True, kw_only=True)
class LearnerConfig:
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


@dataclass(frozen=True, kw_only=True)
class Config:
    version: int = VERSION
    seed: Annotated[int, Bounds(least=0, most=2**63 - 1)] = 0
    connect_timeout_seconds: Seconds = 300.0
    max_restarts: CountOrZero = 5
    env: EnvConfig | None = None
    agent: AgentConfig | None = None
    replay: ReplayConfig = ReplayConfig()
    actors: ActorsConfig = ActorsConfig()
    learner: LearnerConfig = LearnerConfig()

    @property
    def has_blocks(self) -> bool:
        """False when plain tables have taken the block tables' names."""
        return not {TRAINING_TABLE, NORMALIZATION_TABLE} & self.replay.tables.keys()

    @property
    def rollout_steps(self) -> int | None:
        """None unless the agent is on-policy."""
        if isinstance(self.agent, PpoConfig | CustomConfig):
            return self.agent.rollout_steps
        return None

    @property
    def read_once(self) -> bool:
        return self.rollout_steps is not None or bool(self.replay.read_once)

    @property
    def feeds_normalization_table(self) -> bool:
        if isinstance(self.agent, PpoConfig):
            return self.agent.normalize_observations or self.agent.normalize_rewards
        return bool(self.replay.feed_normalization_table)

    @property
    def keeps_journal(self) -> bool:
        return self.has_blocks and not self.read_once and self.replay.save is not False

    @property
    def frame_stack(self) -> int:
        return 1 if self.env is None or self.agent is None else self.env.frame_stack

    @property
    def longest_sequence(self) -> int:
        n_step = self.agent.n_step if isinstance(self.agent, SacConfig | DqnConfig) else 1
        return max(self.replay.sequence_length, n_step)

    @property
    def context_rows(self) -> int:
        return self.longest_sequence + self.frame_stack - 1

    def block_length(self, row_bytes: int) -> int:
        """Unless set: long enough to outweigh Reverb's cost for each item, and the context."""
        capacity = self.replay.capacity_steps
        longest = max(capacity // 16_384, 256)  # In a huge table, that cost is memory too.
        worthwhile = min((64 << 10) // max(row_bytes, 1), capacity // 64, longest)
        # Rows that share a block share a priority.
        length = 16 if self.replay.prioritized else max(worthwhile, 64)
        context = max(4 * self.context_rows, 16 * (self.frame_stack - 1))
        return self.replay.block_length or max(length, context)

    def settings(self, keys: tuple[str, ...]) -> dict[str, str]:
        """The values of those `section.key`s that this config has, as text to compare and show."""
        values = dataclasses.asdict(self)
        found = {}
        for key in keys:
            section, name = key.split(".")
            if name in (values[section] or {}):
                found[key] = json.dumps(values[section][name], sort_keys=True)
        return found


def first_difference(ours: dict[str, str], theirs: dict[str, str], where: str) -> str | None:
    """Of two results of `Config.settings`."""
    for key, value in ours.items():
        if (other := theirs.get(key, "not set")) != value:
            return f"{key} is {value} here, but {other} {where}"
    return None


# What saved replay depends on, and what saved weights depend on.
REPLAY_KEYS = (
    "env.id",
    "env.kwargs",
    "env.wrappers",
    "env.action_repeat",
    "env.pixels",
    "env.resize",
    "env.grayscale",
    "agent.type",
)
NETWORK_KEYS = (
    "env.frame_stack",
    "agent.type",
    "agent.factory",
    "agent.hidden_sizes",
    "agent.activation",
    "agent.encoder",
    "agent.recurrent_size",
    "agent.dueling",
    "agent.normalize_observations",
)
# What every role of a run must agree on.
SHARED_KEYS = (
    *REPLAY_KEYS,
    "env.max_episode_steps",
    "env.frame_stack",
    "env.randomize",
    "agent.factory",
    "agent.kwargs",
)
# What the learner also relies on the server for.
LEARNER_KEYS = (
    *SHARED_KEYS,
    "agent.n_step",
    "agent.normalize_observations",
    "agent.normalize_rewards",
    "replay.capacity_steps",
    "replay.prioritized",
)
