"""Every config key, with its type, bounds and default. docs/config.md explains them."""

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from .blocks import NORMALIZATION_TABLE, TRAINING_TABLE

VERSION = 1


@dataclass(frozen=True)
class Bounds:
    least: float | None = None
    above: float | None = None
    most: float | None = None


Count = Annotated[int, Bounds(least=1, most=10**15)]
CountOrZero = Annotated[int, Bounds(least=0, most=10**15)]
Size = Annotated[int, Bounds(least=1, most=65_536)]
Positive = Annotated[float, Bounds(above=0)]
NonNegative = Annotated[float, Bounds(least=0)]
Fraction = Annotated[float, Bounds(least=0, most=1)]
Seconds = Annotated[float, Bounds(above=0, most=10**9)]
Activation = Literal["tanh", "relu", "elu"]
Selector = Literal["uniform", "fifo", "lifo", "prioritized", "max_heap", "min_heap"]


@dataclass(frozen=True, kw_only=True)
class EnvConfig:
    id: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    max_episode_steps: Count | None = None
    step_timeout_seconds: Seconds = 120.0


@dataclass(frozen=True, kw_only=True)
class PpoConfig:
    type: Literal["ppo"] = "ppo"
    hidden_sizes: tuple[Size, ...] = (64, 64)
    activation: Activation = "tanh"
    learning_rate: Positive = 3e-4
    anneal_learning_rate: bool = True
    gamma: Fraction = 0.99
    gae_lambda: Fraction = 0.95
    rollout_steps: Count = 2048
    epochs: Size = 10
    batch_size: Count = 64
    clip_ratio: Positive = 0.2
    entropy_coefficient: NonNegative = 0.0
    value_coefficient: NonNegative = 0.5
    max_gradient_norm: Positive = 0.5
    initial_log_std: float = 0.0
    normalize_observations: bool = True
    normalize_rewards: bool = True


@dataclass(frozen=True, kw_only=True)
class SacConfig:
    type: Literal["sac"] = "sac"
    hidden_sizes: tuple[Size, ...] = (256, 256)
    activation: Activation = "relu"
    learning_rate: Positive = 3e-4
    gamma: Fraction = 0.99
    n_step: Size = 1
    batch_size: Count = 256
    tau: Annotated[float, Bounds(above=0, most=1)] = 0.005
    steps_per_update: Positive = 1.0
    initial_temperature: Positive = 1.0
    target_entropy: float | None = None
    updates_per_publish: Size = 32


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
    save: bool | None = None
    snapshot_interval_seconds: Seconds = 300.0
    check_memory: bool = True
    tables: dict[str, TableConfig] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ActorsConfig:
    count: Size = 2
    envs_per_actor: Size = 4
    flush_interval: Count = 100
    silence_seconds: Annotated[float, Bounds(least=2, most=10**9)] = 10.0


@dataclass(frozen=True, kw_only=True)
class LearnerConfig:
    max_steps: Count = 1_000_000
    device: Literal["auto", "cpu", "gpu"] = "auto"
    compile: bool | None = None
    log_interval: Count = 1000
    checkpoint_interval: Count = 10_000
    keep_checkpoints: Count = 3
    init_from: str | None = None


@dataclass(frozen=True, kw_only=True)
class Config:
    version: int = VERSION
    seed: Annotated[int, Bounds(least=0, most=2**63 - 1)] = 0
    connect_timeout_seconds: Seconds = 300.0
    max_restarts: CountOrZero = 5
    env: EnvConfig | None = None
    agent: PpoConfig | SacConfig | None = None
    replay: ReplayConfig = ReplayConfig()
    actors: ActorsConfig = ActorsConfig()
    learner: LearnerConfig = LearnerConfig()

    @property
    def has_blocks(self) -> bool:
        """False when plain tables have taken the block tables' names."""
        return not {TRAINING_TABLE, NORMALIZATION_TABLE} & self.replay.tables.keys()

    @property
    def read_once(self) -> bool:
        return isinstance(self.agent, PpoConfig) or bool(self.replay.read_once)

    @property
    def feeds_normalization_table(self) -> bool:
        if isinstance(self.agent, PpoConfig):
            return self.agent.normalize_observations or self.agent.normalize_rewards
        return bool(self.replay.feed_normalization_table)

    @property
    def keeps_journal(self) -> bool:
        return self.has_blocks and not self.read_once and self.replay.save is not False

    @property
    def context_rows(self) -> int:
        n_step = self.agent.n_step if isinstance(self.agent, SacConfig) else 1
        return max(self.replay.sequence_length, n_step)

    def block_length(self, row_bytes: int) -> int:
        """Unless set: long enough to outweigh Reverb's cost for each item, and the context."""
        worthwhile = min((64 << 10) // max(row_bytes, 1), self.replay.capacity_steps // 64, 256)
        return self.replay.block_length or max(worthwhile, 64, 4 * self.context_rows)

    def settings(self, keys: tuple[str, ...]) -> dict[str, str]:
        """The values of those `section.key`s that this config has, as text to compare and show."""
        values = dataclasses.asdict(self)
        found = {}
        for key in keys:
            section, name = key.split(".")
            if name in (values[section] or {}):
                found[key] = json.dumps(values[section][name], sort_keys=True)
        return found


# What every role of a run must agree on.
SHARED_KEYS = ("env.id", "env.kwargs", "env.max_episode_steps", "agent.type")
# What the learner also relies on the server for.
LEARNER_KEYS = (
    *SHARED_KEYS,
    "agent.n_step",
    "agent.normalize_observations",
    "agent.normalize_rewards",
    "replay.capacity_steps",
)
# What saved replay depends on, and what saved weights depend on.
REPLAY_KEYS = ("env.id", "env.kwargs", "agent.type")
NETWORK_KEYS = (
    "agent.type",
    "agent.hidden_sizes",
    "agent.activation",
    "agent.normalize_observations",
)
