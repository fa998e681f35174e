"""The config's `env` section."""

from typing import Annotated, Any, Literal

import msgspec

from sluice_core.validation import Bounds, Count, Fraction, NonNegative, Seconds, Section, Size


class _Parameter(Section, frozen=True, kw_only=True, tag_field="type"):
    attribute: str | None = None  # Its dotted path in the environment, if that is not its name.
    scale: bool | None = None  # The draw multiplies the original value.
    integer: bool | None = None  # The result is rounded.


class Constant(_Parameter, frozen=True, kw_only=True, tag="constant"):
    value: float


class Uniform(_Parameter, frozen=True, kw_only=True, tag="uniform"):
    low: float
    high: float


class Gaussian(_Parameter, frozen=True, kw_only=True, tag="gaussian"):
    mean: float
    std: NonNegative
    low: float | None = None
    high: float | None = None


class Ranges(_Parameter, frozen=True, kw_only=True, tag="ranges"):
    ranges: tuple[tuple[float, ...], ...]


Parameter = Constant | Uniform | Gaussian | Ranges


class Stage(Section, frozen=True, kw_only=True):
    at_progress: Fraction | None = None
    at_return: float | None = None
    parameters: dict[str, Parameter]


class RandomizeConfig(Section, frozen=True, kw_only=True):
    parameters: dict[str, Parameter] = msgspec.field(default_factory=dict)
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
                found[name] = msgspec.structs.replace(parameter, **kept)
        return found

    def at_last_stage(self) -> "RandomizeConfig":
        parameters = self.at_stage(len(self.curriculum))
        return msgspec.structs.replace(self, parameters=parameters, curriculum=())


class WrapperConfig(Section, frozen=True, kw_only=True):
    name: str
    kwargs: dict[str, Any] = msgspec.field(default_factory=dict)


class ResizeConfig(Section, frozen=True, kw_only=True):
    width: Annotated[int, Bounds(least=1, most=8192)]
    height: Annotated[int, Bounds(least=1, most=8192)]


class EnvConfig(Section, frozen=True, kw_only=True):
    id: str
    kwargs: dict[str, Any] = msgspec.field(default_factory=dict)
    max_episode_steps: Count | None = None
    step_timeout_seconds: Seconds = 120.0
    wrappers: tuple[WrapperConfig, ...] = ()
    action_repeat: Size = 1
    pixels: Literal["only", "add"] | None = None
    resize: ResizeConfig | None = None
    grayscale: bool = False
    frame_stack: Annotated[int, Bounds(least=1, most=256)] = 1
    randomize: RandomizeConfig = RandomizeConfig()
