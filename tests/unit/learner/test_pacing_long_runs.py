import pytest

from learner.loops.pacing import Pace
from learner.progress.counters import Progress


def test_a_resume_at_step_50000_owes_no_updates():
    pace = Pace(steps_per_update=1.0, updates_per_round=32, max_steps=10**6)
    progress = Progress(env_steps=50_000, updates=7)
    pace.observe(progress, missing_steps=-49_000)
    assert pace.updates_due(progress) == 0
    progress.env_steps += 32
    assert pace.updates_due(progress) == 32


@pytest.mark.parametrize("actors", [2, 3, 200])
@pytest.mark.parametrize("steps_per_update", [0.1, 1.0, 7.5])
def test_updates_keep_to_the_steps_although_one_actor_never_uses_its_grant(
    actors, steps_per_update
):
    pace = Pace(steps_per_update, updates_per_round=8, max_steps=10**6)
    progress = Progress()
    unused = dict.fromkeys(range(actors), 0)
    for _ in range(200):
        pace.observe(progress, missing_steps=0)
        granted = pace.allowances(progress, unused, envs=actors)
        progress.env_steps += sum(granted.values()) - granted[0]
        unused = dict.fromkeys(granted, 0) | {0: granted[0]}
        progress.updates += pace.updates_due(progress)
        lead = progress.env_steps - progress.updates * steps_per_update
        assert 0 <= lead <= max(24 * steps_per_update, actors) + 2
    assert progress.updates >= 8 * 100
