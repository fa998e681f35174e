"""A mask in DQN's targets and exploration, and in PPO's probabilities, on literal values."""

import collections

import numpy as np
import pytest

from learner.algorithms import registry
from tests.support.in_process import task_of
from tests.support.literal_updates import set_layers
from tests.support.processes import tiny

# Its action is two choices, of -1 to 1 and of 5 to 8. Its observation is the mask and a cue.
ENV = {
    "id": "tests.support.matching_envs:Matching-v0",
    "kwargs": {"action": "choices", "mask_in": "observation"},
    "action_mask": "action_mask",
}
MASK = [1, 0, 1, 0, 1, 1, 0]
LEGAL = [(-1, 6), (-1, 7), (1, 6), (1, 7)]


def linear(agent_type, **changes):
    changes |= {"agent__hidden_sizes": [], "agent__learning_rate": 1e-12}
    task = task_of(tiny(agent_type, env=ENV, **changes))
    return task, registry.build(task)


def observation(task, count, mask=MASK):
    arrays = {
        "action_mask": np.tile(mask, (count, 1)),
        "cue": np.full((count, 1), 10_000, np.float32),
    }
    return [arrays[leaf.keys[0]] for leaf in task.observations]


def shares(actions):
    counts = collections.Counter(map(tuple, actions.tolist()))
    return {action: count / len(actions) for action, count in counts.items()}


@pytest.mark.parametrize("double", [True, False])
def test_dqns_target_is_the_value_of_the_best_legal_action(double):
    task, dqn = linear(
        "dqn",
        agent__double=double,
        agent__dueling=False,
        agent__batch_size=2,
        replay__prioritized=True,
    )
    set_layers(dqn, {"q/0/bias": np.arange(12), "target/0/bias": 10 * np.arange(12)})
    batch = {"action": np.array([[0, 6]] * 2), "reward": np.float32([0, 0])}  # That is number 5.
    batch |= {"discount": np.float32([1, 1]), "weight": np.float32([1, 1])}
    # An episode's last observation may allow nothing.
    pairs = zip(observation(task, 1), observation(task, 1, mask=[0] * 7), strict=True)
    for index, pair in enumerate(pairs):
        batch[f"before/{index}"] = np.concatenate(pair)
        batch[f"after/{index}"] = np.concatenate(pair)
    _, errors = dqn.learn({name: column[None] for name, column in batch.items()}, 1)
    assert errors.ravel() == pytest.approx([100 - 5, 110 - 5])  # (1, 7) is number 10.


def test_dqn_explores_the_legal_actions_evenly_and_is_greedy_among_them():
    task, dqn = linear("dqn", agent__dueling=False)
    set_layers(dqn, {"q/0/bias": np.arange(12)})
    explored = task.make_policy(dqn.policy.serialize()).act(
        observation(task, 4000), np.random.default_rng(0)
    )
    assert shares(explored["action"]) == pytest.approx(dict.fromkeys(LEGAL, 0.25), abs=0.03)
    greedy = task.make_policy(dqn.policy.serialize()).act(observation(task, 1), None)
    assert greedy["action"].tolist() == [[1, 7]]


def test_ppo_shares_all_the_probability_among_the_legal_options():
    task, ppo = linear("ppo")
    set_layers(ppo, {"actor/0/bias": [0, 50, np.log(3), 50, 0, 0, 50]})
    policy = task.make_policy(ppo.policy.serialize())
    acted = policy.act(observation(task, 4000), np.random.default_rng(0))
    expected = dict(zip(LEGAL, [1 / 8, 1 / 8, 3 / 8, 3 / 8], strict=True))
    assert shares(acted["action"]) == pytest.approx(expected, abs=0.03)
    probabilities = [expected[tuple(action)] for action in acted["action"].tolist()]
    assert np.exp(acted["extras/log_probability"]) == pytest.approx(probabilities, rel=1e-5)
