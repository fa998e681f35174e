"""The memory that `sluice doctor` and `sluice slurm` expect a server to need."""

import pytest

from sluice import server_memory
from sluice_core.config import loader
from sluice_core.envs.task import make_task
from tests.support.processes import tiny


def estimate(**changes):
    task = make_task(loader.load(tiny("sac", **changes)))
    return server_memory.estimate_bytes(task, must_fit_here=False)


def test_demonstrations_count_as_the_same_steps_in_training_table_do():
    with_demonstrations = estimate(
        replay__capacity_steps=10_000_000,
        replay__buffers={"demos": {"capacity_steps": 10_000_000}},
        replay__demonstrations={"buffer": "demos"},
    )
    assert with_demonstrations == pytest.approx(
        estimate(replay__capacity_steps=20_000_000), rel=0.1
    )
    assert with_demonstrations > 1.3 * estimate(replay__capacity_steps=10_000_000)
