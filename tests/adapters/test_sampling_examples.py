"""The examples of priorities, hindsight and burn-in, made small, each with its own config."""

from pathlib import Path

import numpy as np
import pytest
import torch

from examples import bit_flipping, blind_cliffwalk, recurrent_dqn
from sluice_client import Batch
from tests.support.server_command import Server

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture(scope="module")
def server():
    with Server() as running:
        yield running


def serve(server, example):
    """Restarts the server with an example's config, and returns its address."""
    server.kill()
    server.start(f"--config={EXAMPLES / example}.yaml")
    return server.address


def final_score(capsys):
    """The number that ends the last line printed."""
    return float(capsys.readouterr().out.split()[-1])


def test_priorities_learn_the_cliffwalk_in_a_third_of_the_updates_that_uniform_draws_need(
    server, monkeypatch
):
    address = serve(server, "blind_cliffwalk")
    updates = blind_cliffwalk.train(address, 0, prioritized=True)
    assert updates is not None
    monkeypatch.setattr(blind_cliffwalk, "MAX_UPDATES", 3 * updates)
    assert blind_cliffwalk.train(address, 0, prioritized=False) is None


def test_the_cliffwalk_has_one_reward_and_its_true_values_leave_no_error():
    steps = blind_cliffwalk.all_episodes(seed=0)
    values = blind_cliffwalk.true_values().numpy()
    next_value = values[steps["next_state"]].max(1) * ~steps["done"]
    targets = steps["reward"] + blind_cliffwalk.GAMMA * next_value
    assert len(targets) == 2046
    assert steps["reward"].sum() == 1
    np.testing.assert_allclose(values[steps["state"], steps["action"]], targets, rtol=1e-6)


def test_bit_flipping_is_learned_with_hindsight_and_not_without(server, capsys):
    address = serve(server, "bit_flipping")
    bit_flipping.train(address, 0, hindsight=True, rounds=30)
    assert final_score(capsys) > 0.6
    bit_flipping.train(address, 0, hindsight=False, rounds=30)
    assert final_score(capsys) < 0.1


def test_junctions_are_passed_only_with_both_a_memory_and_a_burn_in(server, capsys):
    address = serve(server, "recurrent_dqn")
    recurrent_dqn.train(address, 0, recurrent=True, rounds=20)
    assert final_score(capsys) > 8
    recurrent_dqn.train(address, 0, recurrent=False, rounds=20)
    assert final_score(capsys) < 2
    recurrent_dqn.train(address, 0, recurrent=True, burn_in=0, rounds=20)
    assert final_score(capsys) < 6


def test_a_padded_burn_in_gives_the_values_that_the_actor_had():
    torch.manual_seed(0)
    network = recurrent_dqn.QNetwork(recurrent=True)

    def values(views, mask, burn_in):
        data = {"view": np.array([views])}
        batch = Batch(data, key=None, weight=None, mask=np.array([mask]), last=None, age=None)
        return recurrent_dqn.unroll(network, batch, burn_in)

    from_the_first_row = values([1, 2, 2, 3], [True] * 4, burn_in=0)
    after_burn_in = values([0, 0, 1, 2, 2, 3], [False] * 2 + [True] * 4, burn_in=4)
    torch.testing.assert_close(after_burn_in, from_the_first_row[:, 2:])
