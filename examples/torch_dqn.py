"""Distributed DQN in PyTorch on CartPole. It needs only sluice-client, PyTorch and Gymnasium.

Actor processes record their steps to a server, from which the learner samples. The weights go back
through the same server. It may be killed at any time, and started again with the same command:

    sluice server --run_dir=runs/torch_dqn --set='replay.buffers.cartpole={
        capacity_steps: 100000, sequence_length: 3, warmup_steps: 1000, samples_per_insert: 64}'
    python examples/torch_dqn.py localhost:8008

`samples_per_insert` keeps the actors and the learner in step, however fast either of them is.
"""

import argparse
import copy
import itertools
import multiprocessing
import sys

import gymnasium
import numpy as np
import torch
from torch import nn

from sluice_client import Weights
from sluice_client.adapters.gymnasium import Recorder, TransitionReader

ENV_ID = "CartPole-v1"
BUFFER = "cartpole"
OBSERVATION_SCALE = torch.tensor([0.5, 0.5, 0.05, 0.5])  # The usual size of each part.
REWARD_SCALE = 0.05  # Values then stay below 5, which the network reaches quickly.
EPSILONS = (0.6, 0.4, 0.2)  # One actor for each: how often it takes a random action.
STEPS_PER_FETCH = 200
UPDATES_PER_TARGET_COPY = 10
UPDATES_PER_PUBLISH = 100
UPDATES_PER_EVALUATION = 1000
MAX_UPDATES = 50_000
TARGET_RETURN = 475


class QNetwork(nn.Module):
    """Gives the value of each action, as the state's value plus the action's advantage."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 3)
        )

    def forward(self, observation: torch.Tensor) -> torch.Tensor:
        """Turns [..., 4] into [..., 2]."""
        value, advantages = self.layers(observation / OBSERVATION_SCALE).split([1, 2], -1)
        return value + advantages - advantages.mean(-1, keepdim=True)


@torch.no_grad()
def best_action(network: nn.Module, observation: np.ndarray) -> np.ndarray:
    """Returns the greedy action for one observation, or for each of a batch."""
    return network(torch.as_tensor(observation)).argmax(-1).numpy()


def act(address: str, epsilon: float) -> None:
    """Plays for ever with the latest weights. The recorder writes each step to the server."""
    torch.set_num_threads(1)
    rng = np.random.default_rng()
    network = QNetwork()
    version = None
    with (
        Recorder(gymnasium.make(ENV_ID), address, buffer=BUFFER) as env,
        Weights(address) as weights,
    ):
        observation, _ = env.reset()
        for step in itertools.count():
            if step % STEPS_PER_FETCH == 0:
                env.flush()  # So that the learner can sample these steps at once.
                latest = weights.latest(newer_than=version)
                if latest is not None:
                    version, arrays = latest
                    network.load_state_dict({key: torch.tensor(arrays[key]) for key in arrays})
            explores = rng.random() < epsilon
            action = rng.integers(2) if explores else best_action(network, observation)
            observation, _, terminated, truncated, _ = env.step(int(action))
            if terminated or truncated:
                observation, _ = env.reset()


def double_dqn_loss(network: nn.Module, target: nn.Module, data: dict) -> torch.Tensor:
    """Returns the loss of a batch of n-step transitions, whose discount is 0 at a termination."""
    batch = {key: torch.as_tensor(array) for key, array in data.items()}
    with torch.no_grad():
        next_action = network(batch["next_observation"]).argmax(1, keepdim=True)
        next_value = target(batch["next_observation"]).gather(1, next_action).squeeze(1)
    value = network(batch["observation"]).gather(1, batch["action"][:, None]).squeeze(1)
    target_value = REWARD_SCALE * batch["reward"] + batch["discount"] * next_value
    return nn.functional.mse_loss(value, target_value)


def evaluate(network: nn.Module, episodes: int = 100) -> float:
    """Returns the greedy policy's mean return over new episodes, which are played side by side."""
    envs = gymnasium.make_vec(ENV_ID, episodes)
    observations, _ = envs.reset()
    returns = np.zeros(episodes)
    is_running = np.ones(episodes, bool)
    while is_running.any():
        observations, rewards, terminated, truncated, _ = envs.step(
            best_action(network, observations)
        )
        returns += rewards * is_running
        is_running &= ~(terminated | truncated)
    return returns.mean()


def learn(network: nn.Module, reader: TransitionReader, weights: Weights) -> bool:
    """Trains until the greedy policy reaches the target, and returns whether it did."""
    target = copy.deepcopy(network)
    optimizer = torch.optim.Adam(network.parameters(), lr=1e-3)
    for update in range(1, MAX_UPDATES + 1):
        optimizer.zero_grad()
        double_dqn_loss(network, target, reader.sample().data).backward()
        optimizer.step()
        if update % UPDATES_PER_TARGET_COPY == 0:
            target.load_state_dict(network.state_dict())
        if update % UPDATES_PER_PUBLISH == 0:
            weights.publish(network.state_dict())
        if update % UPDATES_PER_EVALUATION == 0:
            mean_return = evaluate(network)
            print(f"update {update}: mean return {mean_return:.1f}", flush=True)
            if mean_return >= TARGET_RETURN:
                return True
    return False


def main() -> None:
    """Starts the actors, and learns in this process."""
    parser = argparse.ArgumentParser(description="Distributed DQN on CartPole.")
    parser.add_argument("address", help="the server, as HOST:PORT")
    address = parser.parse_args().address
    torch.set_num_threads(1)
    network = QNetwork()
    reader = TransitionReader(address, buffer=BUFFER, batch_size=128, n_step=3, gamma=0.99)
    with reader, Weights(address) as weights:
        weights.publish(network.state_dict())
        context = multiprocessing.get_context("spawn")
        for epsilon in EPSILONS:  # As daemons, they end when `main` returns or raises.
            context.Process(target=act, args=(address, epsilon), daemon=True).start()
        if not learn(network, reader, weights):
            sys.exit(f"The mean return did not reach {TARGET_RETURN} in {MAX_UPDATES} updates.")


if __name__ == "__main__":
    main()
