"""Hindsight replay on bit flipping (Andrychowicz et al., 2017), with DQN in PyTorch.

The agent flips one bit a step, and must turn a random string into a random goal. With 15 bits it
hardly ever does so by chance, so plain replay has next to no success to learn from. With hindsight,
the reader replaces most goals by strings that their episodes did reach:

    sluice server --config=examples/bit_flipping.yaml
    python examples/bit_flipping.py localhost:8008
    python examples/bit_flipping.py localhost:8008 --no_hindsight

It needs only sluice-client, PyTorch and Gymnasium. Each run first clears its buffer.
"""

import argparse
import copy
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import nn

from sluice_client import Buffer, Hindsight
from sluice_client.adapters.gymnasium import TransitionReader, VectorRecorder

BUFFER = "bits"
BITS = 15  # An episode has at most as many steps, which the buffer's max_episode_steps must cover.
ENVS = 16
ROUNDS = 80
STEPS_PER_ROUND = 32  # Of each environment.
UPDATES_PER_ROUND = 50
ROUNDS_PER_EVALUATION = 10
EVALUATION_EPISODES = 200
BATCH_SIZE = 128
GAMMA = 0.9
EPSILON = 0.2

Observation = dict[str, np.ndarray]


def is_reached(achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> np.ndarray:
    """Says whether a string is its goal. Like `compute_reward`, it takes one or a batch."""
    return (achieved_goal == desired_goal).all(axis=-1)


def compute_reward(achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> np.ndarray:
    """Returns 0 for a step that reaches the goal, and -1 for any other."""
    return is_reached(achieved_goal, desired_goal, info) - 1.0


class BitFlipping(gymnasium.Env):
    """A goal environment in which each action flips one bit. Reaching the goal ends an episode."""

    def __init__(self) -> None:
        string = gymnasium.spaces.MultiBinary(BITS)
        self.observation_space = gymnasium.spaces.Dict(achieved_goal=string, desired_goal=string)
        self.action_space = gymnasium.spaces.Discrete(BITS)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, dict]:
        """Draws a string, and a goal that differs from it."""
        super().reset(seed=seed)
        self._steps = 0
        self._string = self.np_random.integers(2, size=BITS, dtype=np.int8)
        self._goal = self._string
        while is_reached(self._string, self._goal, {}):
            self._goal = self.np_random.integers(2, size=BITS, dtype=np.int8)
        return self._observe(), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict]:
        """Flips a bit. An episode is truncated after as many steps as there are bits."""
        self._steps += 1
        self._string[action] ^= 1
        reward = float(compute_reward(self._string, self._goal, {}))
        terminated = bool(is_reached(self._string, self._goal, {}))
        truncated = self._steps == BITS
        return self._observe(), reward, terminated, truncated, {}

    def _observe(self) -> Observation:
        return {"achieved_goal": self._string.copy(), "desired_goal": self._goal.copy()}


class QNetwork(nn.Module):
    """Gives the value of flipping each bit, as the state's value plus the action's advantage."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2 * BITS, 256), nn.ReLU(), nn.Linear(256, 1 + BITS))

    def forward(self, observation: Observation) -> torch.Tensor:
        """Turns a batch of observations into values, as [batch, BITS]."""
        strings = np.concatenate([observation["achieved_goal"], observation["desired_goal"]], 1)
        outputs = self.layers(2.0 * torch.as_tensor(strings) - 1)
        value = outputs[:, :1]
        advantages = outputs[:, 1:]
        return value + advantages - advantages.mean(1, keepdim=True)


def make_envs(count: int) -> gymnasium.vector.VectorEnv:
    """Returns so many environments, which step side by side."""
    return gymnasium.vector.SyncVectorEnv([BitFlipping] * count)


@torch.no_grad()
def best_actions(network: QNetwork, observations: Observation) -> np.ndarray:
    """Returns the greedy action for each of a batch of observations."""
    return network(observations).argmax(1).numpy()


def double_dqn_loss(network: QNetwork, target: QNetwork, data: dict[str, Any]) -> torch.Tensor:
    """Returns the loss of a batch of transitions, whose discount is 0 where the goal is reached."""
    with torch.no_grad():
        next_action = network(data["next_observation"]).argmax(1, keepdim=True)
        next_value = target(data["next_observation"]).gather(1, next_action).squeeze(1)
    action = torch.as_tensor(data["action"])
    value = network(data["observation"]).gather(1, action[:, None]).squeeze(1)
    target_value = torch.as_tensor(data["reward"]) + torch.as_tensor(data["discount"]) * next_value
    return nn.functional.mse_loss(value, target_value)


def evaluate(network: QNetwork, seed: int) -> float:
    """Returns the share of new episodes in which the greedy policy reaches the goal."""
    envs = make_envs(EVALUATION_EPISODES)
    observations, _ = envs.reset(seed=seed)
    has_succeeded = np.zeros(EVALUATION_EPISODES, bool)
    for _ in range(BITS):  # Only an environment that has succeeded starts a second episode.
        observations, _, terminated, _, _ = envs.step(best_actions(network, observations))
        has_succeeded |= terminated
    return float(has_succeeded.mean())


def train(address: str, seed: int, *, hindsight: bool, rounds: int = ROUNDS) -> None:
    """Plays and learns in turns, and prints the greedy policy's success rate as it goes."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    network = QNetwork()
    target = copy.deepcopy(network)
    optimizer = torch.optim.Adam(network.parameters(), lr=1e-3)
    with Buffer(address, name=BUFFER) as buffer:
        buffer.clear()

    # A new goal changes where an episode terminates, as well as its rewards.
    transforms = [Hindsight(compute_reward, compute_terminated=is_reached)] if hindsight else []
    with (
        VectorRecorder(make_envs(ENVS), address, buffer=BUFFER) as envs,
        TransitionReader(
            address,
            buffer=BUFFER,
            batch_size=BATCH_SIZE,
            gamma=GAMMA,
            transforms=transforms,
            seed=seed,
        ) as reader,
    ):
        observations, _ = envs.reset(seed=int(rng.integers(2**31)))
        for round_number in range(1, rounds + 1):
            for _ in range(STEPS_PER_ROUND):
                explores = rng.random(ENVS) < EPSILON
                random_actions = rng.integers(BITS, size=ENVS)
                actions = np.where(explores, random_actions, best_actions(network, observations))
                observations, *_ = envs.step(actions)
            envs.flush()  # So that the updates below can sample these steps.

            for _ in range(UPDATES_PER_ROUND):
                optimizer.zero_grad()
                double_dqn_loss(network, target, reader.sample().data).backward()
                optimizer.step()
            target.load_state_dict(network.state_dict())

            if round_number % ROUNDS_PER_EVALUATION == 0:
                success_rate = evaluate(network, seed=int(rng.integers(2**31)))
                updates = round_number * UPDATES_PER_ROUND
                print(f"update {updates}: success rate {success_rate:.3f}", flush=True)


def main() -> None:
    """Runs one seed."""
    parser = argparse.ArgumentParser(description="Hindsight replay on bit flipping.")
    parser.add_argument("address", help="the server, as HOST:PORT")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no_hindsight", action="store_true", help="keep the episodes' own goals")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    train(arguments.address, arguments.seed, hindsight=not arguments.no_hindsight)


if __name__ == "__main__":
    main()
