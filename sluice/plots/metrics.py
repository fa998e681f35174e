"""Chooses the metrics to draw, and takes their points out of a run's curves."""

import difflib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sluice_client.errors import ConfigError
from sluice_core.envs.info_metrics import SUCCESS_RATE

from .curves import Curves

RETURN = "mean_return"
THROUGHPUT = "steps_per_second"

_TRAINING_PREFIX = "train/"
_EVALUATION_PREFIX = "eval/"
_NO_POINTS = np.empty((0, 2))


class Metric(NamedTuple):
    """A figure in a run's logs, and whether to draw it from training, evaluation or both."""

    name: str
    in_training: bool = True
    in_evaluation: bool = True

    def training_points(self, curves: Curves) -> np.ndarray:
        """Returns its curve in a run's training, which may be empty."""
        return curves.training.get(self.name, _NO_POINTS) if self.in_training else _NO_POINTS

    def evaluation_points(self, curves: Curves) -> np.ndarray:
        """Returns its curve in a run's evaluations, which may be empty."""
        return curves.evaluation.get(self.name, _NO_POINTS) if self.in_evaluation else _NO_POINTS


def choose(names: Sequence[str] | None, runs: Sequence[Curves]) -> list[Metric]:
    """Returns the metrics with these names, such as `success_rate` or `eval/mean_return`.

    Without names, they are the return, the success rate if any run has one, and the throughput.

    Raises:
        ConfigError: No run has logged one of the names.
    """
    offered = {}
    for run in runs:
        for name in run.training:
            offered[name] = Metric(name)
            offered[_TRAINING_PREFIX + name] = Metric(name, in_evaluation=False)
        for name in run.evaluation:
            offered[name] = Metric(name)
            offered[_EVALUATION_PREFIX + name] = Metric(name, in_training=False)
    if names is None:
        success_rate = [offered[SUCCESS_RATE]] if SUCCESS_RATE in offered else []
        return [Metric(RETURN), *success_rate, Metric(THROUGHPUT)]
    for name in names:
        if name not in offered:
            raise _unknown_metric(name, offered)
    return [offered[name] for name in dict.fromkeys(names)]


def _unknown_metric(name: str, offered: dict[str, Metric]) -> ConfigError:
    similar = difflib.get_close_matches(name, offered, n=2)
    guess = f" Did you mean {' or '.join(similar)}?" if similar else ""
    training = sorted(metric.name for metric in offered.values() if not metric.in_evaluation)
    evaluation = sorted(key for key, metric in offered.items() if not metric.in_training)
    listed = ", ".join(training + evaluation)
    return ConfigError(f"--metric: no run has logged {name!r}.{guess} They have {listed}.")
