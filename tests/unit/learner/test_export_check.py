import numpy as np
import pytest
from gymnasium.spaces import Box

from learner.saving.export_check import acts_alike, random_observations
from sluice_core.spaces.leaves import observation_leaves

LEAVES = list(observation_leaves(Box(-1, 1, (2,))))


@pytest.mark.parametrize(
    ("change", "is_alike"),
    [
        (lambda action: action + 1e-5, True),
        (lambda action: action + 1e-3, False),
        (lambda action: action * np.nan, False),
        (lambda action: action.astype(np.float64), False),
        (lambda action: action[None], False),
    ],
)
def test_a_continuous_action_may_differ_only_by_rounding(change, is_alike):
    def trained(inputs):
        return {"action": inputs[0]}

    def exported(inputs):
        return {"action": change(inputs[0])}

    assert acts_alike(exported, trained, LEAVES, state_sizes=[]) == is_alike


@pytest.mark.parametrize(("differing", "is_alike"), [(2, True), (3, False)])
def test_two_discrete_choices_may_differ_over_all_batches(differing, is_alike):
    first_choices = iter([1] * differing + [0] * 10)

    def trained(inputs):
        return {"action": np.zeros(len(inputs[0]), np.int64)}

    def exported(inputs):
        outputs = trained(inputs)
        outputs["action"][0] = next(first_choices)
        return outputs

    assert acts_alike(exported, trained, LEAVES, state_sizes=[]) == is_alike


@pytest.mark.parametrize("bound", [np.inf, np.finfo(np.float32).max])
def test_random_observations_of_an_unbounded_space_are_of_ordinary_size(bound):
    [leaf] = observation_leaves(Box(np.float32([0, -bound]), np.float32([1, bound])))
    values = random_observations(leaf, 100, np.random.default_rng(0))
    assert all(leaf.space.contains(value) for value in values)
    assert 1 < np.abs(values).max() < 100
