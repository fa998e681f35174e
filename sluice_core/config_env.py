"""The config's `env` section."""

import dataclasses
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from .config_bounds import Bounds, Count, Fraction, NonNegative, Seconds, Size


@dataclass(frozen=True, kw_only=True)
class _Parameter:
    attribute: str | None = None  # Its dotted path in the environment, if that is not its name.
    scale: bool | None = None  # The draw multiplies the original value.
    integer: bool | None = None  # The result is rounded.


@dataclass(frozen=True, kw_only=True)
class Constant(_Parameter):
    type: Literal["constant"] = "constant"
    value: float


@dataclass(frozen=True, kw_only=True)
class Uniform(_Parameter):
    type: Literal["uniform"] = "uniform"
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class Gaussian(_Parameter):
    type: Literal["gaussian"] = "gaussian"
    mean: float
    std: NonNegative
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, kw_only=True)
class Ranges(_Parameter):
    type: Literal["ranges"] = "ranges"
    ranges: tuple[tuple[float, ...], ...]


Parameter = Constant | Uniform | Gaussian | Ranges


@dataclass(frozen=True, kw_only=True)
class Stage:
    at_progress: Fraction | None = None
    at_return: float | None = None
    parameters: dict[str, Parameter]


@dataclass(frozen=True, kw_only=True)
class RandomizeConfig:
    parameters: dict[str, Parameter] = field(default_factory=dict)
    every: Count | Literal["never"] = 1
    unit: Literal["episodes", "steps"] = "episodes"
    curriculum: tuple[Stage, ...] = ()

    def at_stage(self, stage: int) -> dict[str, Parameter]:
        """Stage 0 is `parameters`. Each later one replaces the samplers that it names."""
        found = dict(self.parameters)
        for entered in self.curriculum[:stage]:
            for name, parameter in entered.parameters.items():
                kept = {
                    key: getattr(found[name], key)
                    for key in ("attribute", "scale", "integer")
                    if name in found and getattr(parameter, key) is None
                }
                found[name] = dataclasses.replace(parameter, **kept)
        return found

    def at_last_stage(self) -> "RandomizeConfig":
        parameters = self.at_stage(len(self.curriculum))
        return dataclasses.replace(self, parameters=parameters, curriculum=())


@dataclass(frozen=True, kw_only=True)
class WrapperConfig:
    name: str
    kwargs: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ResizeConfig:
    width: Annotated[int, Bounds(least=1, most=8192)]
    height: Annotated[int, Bounds(least=1, most=8192)]


@dataclass(frozen=True, kw_only=True)
class EnvConfig:
    id: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    max_episode_steps: Count | None = None
    step_timeout_seconds: Seconds = 120.0
    wrappers: tuple[WrapperConfig, ...] = ()
    action_repeat: Size = 1
    pixels: Literal["only", "add"] | None = None
    resize: ResizeConfig | None = None
    grayscale: bool = False
    frame_stack: Annotated[int, Bounds(least=1, most=256)] = 1
    randomize: RandomizeConfig = RandomizeConfig()
