"""Declares the config's `env` section: the environment, its wrappers and its randomization."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from sluice_core.validation import Count, Fraction, NonNegative, Seconds, Section, Size


class _Parameter(Section, frozen=True, kw_only=True, tag_field="type"):
    """A randomized parameter of the environment. Each subclass is a distribution to draw it from.

    In a stage of a curriculum, a key that is None keeps its value from the stage before.

    Attributes:
        attribute: The parameter's dotted path in the environment, if that is not its name.
        scale: Whether the draw multiplies the original value, and does not replace it.
        integer: Whether the result is rounded to a whole number.
    """

    attribute: str | None = None
    scale: bool | None = None
    integer: bool | None = None


class Constant(_Parameter, frozen=True, kw_only=True, tag="constant"):
    """A parameter whose draw is always `value`."""

    value: float


class Uniform(_Parameter, frozen=True, kw_only=True, tag="uniform"):
    """A parameter drawn uniformly between `low` and `high`."""

    low: float
    high: float


class Gaussian(_Parameter, frozen=True, kw_only=True, tag="gaussian"):
    """A parameter drawn from a normal distribution, and clipped to `low` and `high` if set."""

    mean: float
    std: NonNegative
    low: float | None = None
    high: float | None = None


class Ranges(_Parameter, frozen=True, kw_only=True, tag="ranges"):
    """A parameter drawn uniformly from the union of several `[low, high]` ranges."""

    ranges: tuple[tuple[float, ...], ...]


Parameter = Constant | Uniform | Gaussian | Ranges

# How the numbers that an episode's steps have under one key of `info` become one number.
Reduction = Literal["last", "sum", "mean", "max", "min"]


def _inherit_unset_keys(parameter: Parameter, earlier: Parameter) -> Parameter:
    unset = [key for key in ("attribute", "scale", "integer") if getattr(parameter, key) is None]
    inherited = {key: getattr(earlier, key) for key in unset}
    return msgspec.structs.replace(parameter, **inherited)


class Stage(Section, frozen=True, kw_only=True):
    """A stage of a curriculum, which changes the distributions of some parameters.

    Attributes:
        at_progress: The fraction of `learner.max_steps` at which the stage begins.
        at_return: The mean training return at which the stage begins.
        parameters: The parameters that the stage adds or replaces, by name.
    """

    at_progress: Fraction | None = None
    at_return: float | None = None
    parameters: dict[str, Parameter]


class RandomizeConfig(Section, frozen=True, kw_only=True):
    """The `env.randomize` section: which parameters of the environment are drawn, and how often.

    Attributes:
        parameters: The distributions before any stage of the curriculum has begun, by name.
        every: How many episodes or steps one draw lasts.
        unit: Which of the two `every` counts.
        curriculum: The later stages, in the order in which they begin.
    """

    parameters: dict[str, Parameter] = msgspec.field(default_factory=dict)
    every: Count | Literal["never"] = 1
    unit: Literal["episodes", "steps"] = "episodes"
    curriculum: tuple[Stage, ...] = ()

    def at_stage(self, stage: int) -> dict[str, Parameter]:
        """Returns the parameters that apply once `stage` stages of the curriculum have begun.

        Stage 0 is `parameters`. Each later one replaces only the distributions that it names.
        """
        parameters = dict(self.parameters)
        for entered in self.curriculum[:stage]:
            for name, parameter in entered.parameters.items():
                if name in parameters:
                    parameter = _inherit_unset_keys(parameter, earlier=parameters[name])
                parameters[name] = parameter
        return parameters

    def at_last_stage(self) -> "RandomizeConfig":
        """Returns a config without a curriculum that draws as this one's last stage does."""
        parameters = self.at_stage(len(self.curriculum))
        return msgspec.structs.replace(self, parameters=parameters, curriculum=())


class WrapperConfig(Section, frozen=True, kw_only=True):
    """An entry of `env.wrappers`: one of Gymnasium's by name, or the user's as `module:Name`."""

    name: str
    kwargs: dict[str, Any] = msgspec.field(default_factory=dict)


class ResizeConfig(Section, frozen=True, kw_only=True):
    """The `env.resize` section: the size in pixels to which each observed image is scaled."""

    width: Annotated[int, Meta(ge=1, le=8192)]
    height: Annotated[int, Meta(ge=1, le=8192)]


class EnvConfig(Section, frozen=True, kw_only=True):
    """The `env` section: which Gymnasium environment to make, and how to wrap it."""

    id: str
    kwargs: dict[str, Any] = msgspec.field(default_factory=dict)
    vector: bool = False
    max_episode_steps: Count | None = None
    step_timeout_seconds: Seconds = 120.0
    wrappers: tuple[WrapperConfig, ...] = ()
    auto_fire: bool = False
    action_mask: str | None = None
    action_repeat: Size = 1
    pixels: Literal["only", "add"] | None = None
    resize: ResizeConfig | None = None
    grayscale: bool = False
    frame_stack: Annotated[int, Meta(ge=1, le=256)] = 1
    randomize: RandomizeConfig = RandomizeConfig()
    info_metrics: dict[str, Reduction] = msgspec.field(default_factory=dict)
