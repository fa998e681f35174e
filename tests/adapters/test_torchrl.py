import gymnasium
import numpy as np
import pytest
import torch
from tensordict.nn import NormalParamExtractor, TensorDictModule
from torchrl.envs import PendulumEnv, StepCounter, TransformedEnv
from torchrl.modules import MLP, ProbabilisticActor, QValueActor, TanhNormal, ValueOperator
from torchrl.objectives import DQNLoss, SACLoss, SoftUpdate

from sluice_client import Batch, Reader, Writer
from sluice_client.adapters.gymnasium import Recorder, TransitionReader
from sluice_client.adapters.torch import DeviceReader
from sluice_client.adapters.torchrl import to_tensordict
from tests.support.server_command import until

GAMMA = 0.9


def transitions(count, **more):
    """Of every six rows, the third ends its episode by termination and the sixth by time limit."""
    rng = np.random.default_rng(0)
    numbers = np.arange(count)
    rows = {
        "observation": rng.normal(size=(count, 3)).astype(np.float32),
        "action": numbers % 2,
        "reward": rng.normal(size=count),
        "terminated": numbers % 6 == 2,
        "next_observation": rng.normal(size=(count, 3)).astype(np.float32),
    }
    return rows | more, numbers % 3 == 2


def as_batch(rows, last):
    count = len(last)
    weight = np.linspace(0.1, 2, count, dtype=np.float32)
    return Batch(
        rows, np.arange(count), weight, np.ones(count, bool), last, np.zeros(count, np.int64)
    )


def test_ages_are_passed_on_for_each_step_and_replace_no_field_of_the_rows():
    rows, last = transitions(4)
    batch = as_batch(rows, last)._replace(age=np.array([5, 6, 7, 8]))
    assert to_tensordict(batch)["sample_age"].tolist() == [5, 6, 7, 8]
    with_own = batch._replace(data=rows | {"sample_age": np.arange(4)})
    assert to_tensordict(with_own)["sample_age"].tolist() == [0, 1, 2, 3]

    pairs = {name: column.reshape(2, 2, *column.shape[1:]) for name, column in rows.items()}
    mask = np.ones((2, 2), bool)
    sequences = Batch(pairs, np.arange(2), np.ones(2), mask, last.reshape(2, 2), np.array([5, 7]))
    assert to_tensordict(sequences)["sample_age"].tolist() == [[5, 5], [7, 7]]


def dqn(gamma=GAMMA, inputs=3):
    network = torch.nn.Linear(inputs, 2)
    actor = QValueActor(network, in_keys=["observation"], action_space="categorical")
    loss = DQNLoss(actor, action_space="categorical", loss_function="l2")
    loss.make_value_estimator(gamma=gamma)
    SoftUpdate(loss, eps=0.9)
    return network, loss


def squared_errors(network, rows, discount):
    """DQN's errors, worked out without TorchRL."""
    rows = {name: torch.as_tensor(array) for name, array in rows.items()}
    values = network(rows["observation"]).gather(-1, rows["action"][..., None])[..., 0]
    next_values = network(rows["next_observation"]).amax(dim=-1)
    targets = rows["reward"].float() + discount * ~rows["terminated"] * next_values
    return (values - targets) ** 2


@pytest.mark.parametrize("length", [None, 4])
def test_dqn_loss_has_the_right_targets_weights_and_mask(service, length):
    buffer = service.new("prioritized")
    rows, last = transitions(24)
    for scale in (1, 2, 3, 4):  # Rows that are written together share a priority.
        with Writer(service.address, buffer=buffer) as writer:
            writer.extend(rows | {"reward": scale * rows["reward"]}, last)
    network, loss = dqn()
    reader = Reader(service.address, buffer=buffer, batch_size=256, sequence_length=length)
    with DeviceReader(reader) as batches:

        def train_and_find_unequal_weights():
            batch = batches.sample()
            steps = to_tensordict(batch)
            loss(steps)
            priority = steps["td_error"].reshape(256, -1).amax(dim=1)
            batches.update_priorities(batch.key, priority)
            return batch.weight.std() > 0.1 and batch

        batch = until(train_and_find_unequal_weights, "the priorities to apply")

    steps = to_tensordict(batch)
    assert steps.batch_size == batch.mask.shape
    assert torch.equal(steps["next", "done"], batch.last[..., None])
    assert (steps["next", "done"] & ~steps["next", "terminated"]).any()
    weight = batch.weight if length is None else batch.weight[:, None] * batch.mask
    expected = (weight * squared_errors(network, batch.data, GAMMA)).sum() / weight.sum()
    torch.testing.assert_close(loss(steps)["loss"], expected)


@pytest.mark.parametrize("gamma", [GAMMA, 1])
def test_dqn_loss_discounts_each_n_step_transition_by_its_own_length(gamma):
    rows, last = transitions(24)
    discount = np.float32(gamma ** (1 + np.arange(24) % 4) * ~rows["terminated"])
    batch = as_batch(rows | {"discount": discount}, last)
    network, loss = dqn(gamma)
    steps = to_tensordict(batch, gamma=gamma)
    loss(steps)
    expected = squared_errors(network, rows, torch.from_numpy(discount))
    torch.testing.assert_close(steps["td_error"][:, 0], expected)
    with pytest.raises(ValueError, match="needs the loss's gamma"):
        to_tensordict(batch)


def test_dqn_loss_takes_the_n_step_transitions_of_a_recorded_environment(service):
    buffer = service.new()
    cart_pole = gymnasium.make("CartPole-v1", max_episode_steps=9)
    with Recorder(cart_pole, service.address, buffer=buffer) as env:
        for seed in range(10):
            env.reset(seed=seed)
            while not any(env.step(0)[2:4]):
                pass
    network, loss = dqn(inputs=4)
    reader = TransitionReader(service.address, buffer=buffer, batch_size=256, n_step=3, gamma=GAMMA)
    with DeviceReader(reader) as batches:
        batch = batches.sample()
    steps = to_tensordict(batch, gamma=GAMMA)
    loss(steps)
    assert set(steps["steps_to_next_obs"].round().tolist()) == {1, 2, 3}
    expected = squared_errors(network, batch.data, batch.data["discount"])
    torch.testing.assert_close(steps["td_error"][:, 0], expected)


def test_sac_loss_is_the_same_for_a_rollout_of_torchrl_after_it_went_through_a_server(service):
    env = TransformedEnv(PendulumEnv(), StepCounter(max_steps=5))
    rollout = env.rollout(20, break_when_any_done=False)
    rollout = rollout.exclude("params", ("next", "params"))
    for step in (rollout, rollout["next"]):
        step["observation"] = torch.stack([step["th"], step["thdot"]], dim=-1)
    buffer = service.new("queue")
    with Writer(service.address, buffer=buffer) as writer:
        writer.extend(rollout, last=rollout["next", "done"].squeeze(-1))
    with DeviceReader(Reader(service.address, buffer=buffer, batch_size=20)) as batches:
        steps = to_tensordict(batches.sample())
    assert (steps.exclude("priority_weight", "sample_age") == rollout).all()

    network = torch.nn.Sequential(torch.nn.Linear(2, 2), NormalParamExtractor())
    parameters = TensorDictModule(network, in_keys=["observation"], out_keys=["loc", "scale"])
    actor = ProbabilisticActor(parameters, in_keys=["loc", "scale"], distribution_class=TanhNormal)
    critic = ValueOperator(MLP(3, 1, num_cells=[8]), in_keys=["observation", "action"])
    loss = SACLoss(actor, critic, target_entropy=-1.0)
    SoftUpdate(loss, eps=0.9)
    torch.manual_seed(0)
    expected = loss(rollout)
    torch.manual_seed(0)
    losses = loss(steps)
    for name in ("loss_actor", "loss_qvalue", "loss_alpha"):
        torch.testing.assert_close(losses[name], expected[name])


def test_nested_observations_move_under_next_and_done_is_split_by_truncated():
    rows = {
        "observation": {"arm": (np.zeros(3),)},
        "next_observation": {"arm": (np.ones(3),)},
        "reward": np.zeros((3, 1)),
        "done": np.array([0.0, 1.0, 1.0]),
        "truncated": np.array([False, False, True]),
    }
    steps = to_tensordict(as_batch(rows, last=np.zeros(3, bool)))
    assert steps["next", "observation", "arm", "0"].tolist() == [1, 1, 1]
    assert steps["next", "reward"].shape == (3, 1)
    assert steps["next", "terminated"].tolist() == [[False], [True], [False]]


@pytest.mark.parametrize("missing", ["reward", "terminated", "next_observation"])
def test_rows_that_are_not_transitions_are_refused(missing):
    rows, last = transitions(6)
    del rows[missing]
    with pytest.raises(ValueError, match="losses take transitions"):
        to_tensordict(as_batch(rows, last))
    with pytest.raises(ValueError, match="a whole Batch"):
        to_tensordict(rows)
