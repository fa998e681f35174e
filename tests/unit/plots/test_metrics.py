"""Choosing the metrics to draw."""

import numpy as np
import pytest

from sluice.plots import metrics
from sluice.plots.curves import Curves
from sluice_client.errors import ConfigError

PLAIN = Curves({"mean_return": np.ones((3, 2))}, {"mean_return": np.ones((1, 2))}, [])
WITH_SUCCESS = Curves({"info/height": np.ones((3, 2))}, {"success_rate": np.ones((1, 2))}, [])


def test_the_success_rate_is_drawn_unasked_if_any_run_has_one():
    def names(runs):
        return [metric.name for metric in metrics.choose(None, runs)]

    assert names([PLAIN]) == ["mean_return", "steps_per_second"]
    assert names([PLAIN, WITH_SUCCESS]) == ["mean_return", "success_rate", "steps_per_second"]


@pytest.mark.parametrize(
    ("name", "lengths"),
    [("mean_return", (3, 1)), ("train/mean_return", (3, 0)), ("eval/mean_return", (0, 1))],
)
def test_a_prefix_keeps_a_metric_to_training_or_to_evaluation(name, lengths):
    [metric] = metrics.choose([name], [PLAIN])
    assert (len(metric.training_points(PLAIN)), len(metric.evaluation_points(PLAIN))) == lengths


def test_a_name_that_no_run_has_is_refused_with_those_that_they_have():
    with pytest.raises(ConfigError, match=r"mean info/height.*mean_return, eval/mean_return"):
        metrics.choose(["height"], [PLAIN, WITH_SUCCESS])
