"""Turns the numbers in the `info` of an episode's steps into that episode's metrics.

`is_success` becomes `success_rate`, and each NAME in `env.info_metrics` becomes `info/NAME`.
"""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import numpy as np

from sluice_client.errors import ConfigError
from sluice_client.wire.message import MAX_METRIC_NAME, MAX_METRICS
from sluice_core.config.env import EnvConfig, Reduction
from sluice_core.once_log import OnceLog

SUCCESS_RATE = "success_rate"

_SUCCESS_KEY = "is_success"
_PREFIX = "info/"
_LARGEST = float(np.finfo(np.float32).max)  # TensorBoard holds float32.
_ABSENT = object()


def metric_name(key: str) -> str:
    """Returns the name under which a key of `info` is reported."""
    return SUCCESS_RATE if key == _SUCCESS_KEY else _PREFIX + key


def check_config(config: EnvConfig) -> None:
    """Raises `ConfigError` if `env.info_metrics` lists more than a message can carry."""
    if len({_SUCCESS_KEY, *config.info_metrics}) > MAX_METRICS:
        raise ConfigError(
            f"env.info_metrics may list {MAX_METRICS - 1} keys besides is_success. Remove some."
        )
    for key in config.info_metrics:
        if len(metric_name(key)) > MAX_METRIC_NAME:
            raise ConfigError(
                f"env.info_metrics: {key!r} is longer than {MAX_METRIC_NAME - len(_PREFIX)} "
                "characters. Give it a shorter name in `info`."
            )


def among(values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns those of a report's values that came from `info`."""
    return {
        name: value
        for name, value in values.items()
        if name == SUCCESS_RATE or name.startswith(_PREFIX)
    }


class Total(msgspec.Struct, frozen=True):
    """The sum of one metric over the episodes that have it. Checkpoints store these."""

    sum: float
    episodes: int


def totals(episodes: Iterable[Mapping[str, float]]) -> dict[str, Total]:
    """Adds up the metrics of several episodes, by name."""
    return merged(
        {name: Total(value, episodes=1) for name, value in metrics.items()} for metrics in episodes
    )


def merged(groups: Iterable[Mapping[str, Total]]) -> dict[str, Total]:
    """Adds up the totals of several groups of episodes, by name."""
    found: dict[str, Total] = {}
    for group in groups:
        for name, total in group.items():
            earlier = found.get(name, Total(0.0, 0))
            found[name] = Total(earlier.sum + total.sum, earlier.episodes + total.episodes)
    return found


def means(config: EnvConfig, found: Mapping[str, Total], episodes: int) -> dict[str, float | None]:
    """Returns the mean of each metric that the config lists, over the episodes that have it.

    It is None if none has. `success_rate` need not be listed, and is a share of all `episodes`.
    """
    values: dict[str, float | None] = dict.fromkeys(map(metric_name, config.info_metrics))
    for name, total in found.items():
        if name == SUCCESS_RATE:
            values[name] = total.sum / episodes
        elif name in values:
            values[name] = total.sum / total.episodes
    return values


@dataclasses.dataclass(slots=True)
class _Accumulator:
    """What one key of `info` has held so far in one episode."""

    reduction: Reduction
    value: float = 0.0
    count: int = 0
    is_spoilt: bool = False  # A step gave something other than a finite number.

    def add(self, number: float | None) -> None:
        if number is None:
            self.is_spoilt = True
            return
        if self.reduction == "last":
            self.value = number
            self.is_spoilt = False
        elif not self.count:
            self.value = number
        elif self.reduction == "max":
            self.value = max(self.value, number)
        elif self.reduction == "min":
            self.value = min(self.value, number)
        else:
            self.value += number
        self.count += 1

    def result(self) -> float:
        return self.value / self.count if self.reduction == "mean" else self.value


class InfoMetrics:
    """Follows the running episodes of several environments, which it knows by their indices.

    Nothing in `info` makes it raise. It warns once for each key that an episode lacks, and once for
    each that holds something other than a finite number.

    Attributes:
        keys: The keys at the top of `info` that it may read. An `info` without any adds nothing.
    """

    def __init__(self, config: EnvConfig) -> None:
        self._env_id = config.id
        self._listed = set(config.info_metrics)
        self._reductions: dict[str, Reduction] = {_SUCCESS_KEY: "last", **config.info_metrics}
        self.keys = {*self._reductions, *(key.partition("/")[0] for key in self._reductions)}
        self._running: dict[int, dict[str, _Accumulator]] = {}
        self._has_seen_success = False
        self._has_missed_success = False
        self._once_log = OnceLog()

    def add(self, env: int, info: Any) -> None:
        """Takes the `info` of an environment's latest step."""
        for key, reduction in self._reductions.items():
            value = _look_up(info, key)
            if value is _ABSENT:
                continue
            accumulators = self._running.setdefault(env, {})
            if key not in accumulators:
                accumulators[key] = _Accumulator(reduction)
            number = _as_number(value)
            if number is not None and key == _SUCCESS_KEY:
                number = float(number != 0)
            accumulators[key].add(number)
            if number is None:
                self._warn_of_value(key, value)

    def discard(self, env: int) -> None:
        """Forgets the running episode of an environment, which will not be finished."""
        self._running.pop(env, None)

    def finish(self, env: int) -> dict[str, float]:
        """Ends the running episode of an environment, and returns its metrics by name."""
        accumulators = self._running.pop(env, {})
        metrics = {
            metric_name(key): accumulator.result()
            for key, accumulator in accumulators.items()
            if not accumulator.is_spoilt
        }
        for key in self._listed.difference(accumulators, [_SUCCESS_KEY]):
            self._once_log.warn(
                "env.info_metrics: an episode of %s had no %r in the `info` of any step. The mean "
                "leaves out such episodes. Check the name.",
                self._env_id,
                key,
                about=key,
            )
        self._check_success(is_given=_SUCCESS_KEY in accumulators)
        if self._has_seen_success:
            metrics.setdefault(SUCCESS_RATE, 0.0)
        return metrics

    def _check_success(self, is_given: bool) -> None:
        self._has_seen_success |= is_given
        self._has_missed_success |= not is_given
        is_expected = self._has_seen_success or _SUCCESS_KEY in self._listed
        if is_expected and self._has_missed_success:
            self._once_log.warn(
                "An episode of %s had no is_success in the `info` of any step. success_rate counts "
                "such episodes as failures.",
                self._env_id,
            )

    def _warn_of_value(self, key: str, value: Any) -> None:
        outcome = "counts as a failure" if key == _SUCCESS_KEY else "is left out of the mean"
        self._once_log.warn(
            "%s gave %.80r as %r in `info`, which is not one finite number. An episode whose "
            "value depends on such a step %s.",
            self._env_id,
            value,
            key,
            outcome,
            about=key,
        )


def _look_up(info: Any, key: str) -> Any:
    """Returns `info[key]`, or else follows the slashes in the key into nested dicts."""
    if not isinstance(info, dict | Mapping):  # The test for a dict is much the quicker.
        return _ABSENT
    value = info.get(key, _ABSENT)
    if value is _ABSENT and "/" in key:
        outer, _, inner = key.partition("/")
        return _look_up(info.get(outer), inner)
    return value


def _as_number(value: Any) -> float | None:
    """Returns a bool, a number or an array of one as a float. None if it is not, or not finite."""
    if not isinstance(value, bool | float):
        try:
            array = np.asarray(value)
        except Exception:  # It may be any object, such as a tensor on a GPU.
            return None
        if array.size != 1 or array.dtype.kind not in "biuf":
            return None
        value = array.item()
    return float(value) if abs(value) <= _LARGEST else None
