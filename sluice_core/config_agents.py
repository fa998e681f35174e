"""The config's `agent` section."""

from dataclasses import dataclass, field
from typing import Any, Literal

from .config_bounds import Count, Fraction, NonNegative, Positive, Rate, Size

Activation = Literal["tanh", "relu", "elu"]
Encoder = Literal["auto", "simple", "nature_cnn", "resnet", "flatten"]


@dataclass(frozen=True, kw_only=True)
class PpoConfig:
    type: Literal["ppo"] = "ppo"
    hidden_sizes: tuple[Size, ...] = (64, 64)
    activation: Activation = "tanh"
    encoder: Encoder = "auto"
    recurrent_size: Size | None = None
    recurrent_steps: Size = 16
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
    encoder: Encoder = "auto"
    learning_rate: Positive = 3e-4
    gamma: Fraction = 0.99
    n_step: Size = 1
    batch_size: Count = 256
    steps_per_update: Positive = 1.0
    updates_per_publish: Size = 32
    tau: Rate = 0.005
    initial_temperature: Positive = 1.0
    target_entropy: float | None = None


@dataclass(frozen=True, kw_only=True)
class DqnConfig:
    type: Literal["dqn"] = "dqn"
    hidden_sizes: tuple[Size, ...] = (256, 256)
    activation: Activation = "relu"
    encoder: Encoder = "auto"
    learning_rate: Positive = 3e-4
    anneal_learning_rate: bool = False
    gamma: Fraction = 0.99
    n_step: Size = 3
    batch_size: Count = 64
    steps_per_update: Positive = 4.0
    updates_per_publish: Size = 32
    tau: Rate = 0.005
    max_gradient_norm: Positive = 10.0
    loss: Literal["squared", "huber"] = "squared"
    double: bool = True
    dueling: bool = True
    epsilon: Fraction = 0.4
    epsilon_exponent: NonNegative = 7.0


@dataclass(frozen=True, kw_only=True)
class CustomConfig:
    type: Literal["custom"] = "custom"
    factory: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    rollout_steps: Count | None = None  # Set for an on-policy agent.
    batch_size: Count = 256
    steps_per_update: Positive = 1.0
    updates_per_publish: Size = 32


AgentConfig = PpoConfig | SacConfig | DqnConfig | CustomConfig
OffPolicyConfig = SacConfig | DqnConfig | CustomConfig
