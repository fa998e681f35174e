import numpy as np
import pytest
from onnx import TensorProto, helper

from sluice_client.errors import SluiceError
from sluice_client.wire.layout import RowKind
from sluice_core.policies import policy
from sluice_core.policies.graph_policy import GraphPolicy

OBSERVATION = policy.observation_input(0)
ONES = [np.ones((3, 1))]


def adding_graph(second_input, outputs=("action",)):
    """A model each of whose outputs is the observation plus `second_input`."""
    inputs = [OBSERVATION, second_input]
    graph = helper.make_graph(
        [helper.make_node("Add", inputs, [name]) for name in outputs],
        "adding",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, 1]) for name in inputs],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, 1]) for name in outputs],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 15)])
    return model.SerializeToString()


def loaded(model):
    graph_policy = GraphPolicy()
    graph_policy.load(model)
    return graph_policy


@pytest.mark.parametrize(
    ("noise", "mean", "deviation"),
    [
        (policy.NORMAL_NOISE, 0, 1),
        (policy.UNIFORM_NOISE, 0.5, 0.289),
        (policy.GUMBEL_NOISE, 0.577, 1.283),
    ],
)
def test_noise_has_the_distribution_that_its_input_names_or_is_zero(noise, mean, deviation):
    noisy = loaded(adding_graph(noise))
    zeros = [np.zeros((10_000, 1))]
    drawn = noisy.act(zeros, np.random.default_rng(0))["action"]
    assert (drawn.mean(), drawn.std()) == pytest.approx((mean, deviation), abs=0.05)
    assert not noisy.act(zeros, None, rank=1)["action"].any()


def test_the_actors_rank_reaches_the_graph():
    assert (loaded(adding_graph(policy.RANK)).act(ONES, None, rank=0.5)["action"] == 1.5).all()


def test_a_state_follows_steps_clears_at_resets_and_outlasts_new_weights():
    model = adding_graph(policy.STATE, outputs=("action", policy.NEXT_STATE))
    counting = loaded(model)
    for kinds in ([RowKind.STEP] * 3, [RowKind.STEP, RowKind.RESET, RowKind.IDLE]):
        counting.act(ONES, None)
        counting.advance(np.array(kinds), np.zeros(3))
        counting.load(model)
    assert counting.act(ONES, None)[policy.STATE_COLUMN].ravel().tolist() == [2, 0, 1]


def test_one_action_that_is_not_finite_is_refused():
    with pytest.raises(SluiceError, match="not finite"):
        loaded(adding_graph(policy.RANK)).act([np.array([[0], [np.inf]])], None)


def test_each_call_acts_on_its_own_observations_and_leaves_earlier_actions_alone():
    adding = loaded(adding_graph(policy.RANK))
    batches = [[1.0, 2.0], [3.0, 4.0], [5.0], [6.0], [7.0, 8.0]]
    actions = [adding.act([np.array(batch)[:, None]], None)["action"] for batch in batches]
    assert [action.ravel().tolist() for action in actions] == batches


def test_noise_is_drawn_anew_at_each_call_and_ends_when_exploration_does():
    noisy = loaded(adding_graph(policy.NORMAL_NOISE))
    zeros = [np.zeros((2, 1))]
    rng = np.random.default_rng(0)
    drawn = [noisy.act(zeros, rng)["action"] for _ in range(3)]
    np.testing.assert_array_equal(
        drawn, np.random.default_rng(0).standard_normal((3, 2, 1), np.float32)
    )
    assert not noisy.act(zeros, None)["action"].any()


def test_new_weights_take_effect_at_the_next_call():
    adding = loaded(adding_graph(policy.RANK))
    for _ in range(2):
        adding.act(ONES, None, rank=1)
    adding.load(adding_graph(policy.NORMAL_NOISE))
    assert (adding.act(ONES, None, rank=1)["action"] == 1).all()


def test_one_environments_state_is_not_given_to_a_larger_batch():
    counting = loaded(adding_graph(policy.STATE, outputs=("action", policy.NEXT_STATE)))
    counting.act([np.ones((1, 1))], None)
    with pytest.raises(ValueError, match="batch of 3"):
        counting.act(ONES, None)
