"""Recurrent DQN with burn-in (Kapturowski et al., 2019) on a memory task, in PyTorch.

The agent walks through a row of junctions. A sign shows the way some steps before each, and a wrong
turn ends the episode. The learner trains on short sequences from anywhere in an episode. Each comes
with the rows before it, the burn-in, from which the network first rebuilds its memory:

    sluice server --config=examples/recurrent_dqn.yaml
    python examples/recurrent_dqn.py localhost:8008
    python examples/recurrent_dqn.py localhost:8008 --feed_forward
    python examples/recurrent_dqn.py localhost:8008 --burn_in=0

It needs only sluice-client, PyTorch and Gymnasium. Each run first clears its buffer.
"""

import argparse
import copy
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import nn

from sluice_client import Batch, Buffer, Reader, Writer

BUFFER = "junctions"
JUNCTIONS = 10
SHORTEST_CORRIDOR = 4  # In steps from a sign to its junction.
LONGEST_CORRIDOR = 8
SEQUENCE_LENGTH = 4  # Too short to hold both a sign and its junction.
BURN_IN = LONGEST_CORRIDOR  # With these rows, every junction in a sequence comes with its sign.
ENVS = 16
ROUNDS = 40
STEPS_PER_ROUND = 32  # Of each environment.
UPDATES_PER_ROUND = 25
ROUNDS_PER_EVALUATION = 5
EVALUATION_EPISODES = 200
BATCH_SIZE = 64
STATE_SIZE = 64
GAMMA = 0.9
EPSILON = 0.2

# What the agent can see. The action for a turn has the same number as its sign.
LEFT_SIGN, RIGHT_SIGN, CORRIDOR, JUNCTION = VIEWS = range(4)


class Junctions(gymnasium.Env):
    """A row of junctions, where each correct turn earns 1. Between them, any action walks on."""

    observation_space = gymnasium.spaces.Discrete(len(VIEWS))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict]:
        """Starts at the first sign."""
        super().reset(seed=seed)
        self._passed = 0
        return self._new_sign(), {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        """Walks on or turns. An episode terminates at a wrong turn, or after the last junction."""
        if self._distance > 0:
            self._distance -= 1
            view = CORRIDOR if self._distance > 0 else JUNCTION
            return view, 0.0, False, False, {}
        if action != self._sign:
            return CORRIDOR, 0.0, True, False, {}
        self._passed += 1
        return self._new_sign(), 1.0, self._passed == JUNCTIONS, False, {}

    def _new_sign(self) -> int:
        self._sign = int(self.np_random.choice([LEFT_SIGN, RIGHT_SIGN]))
        self._distance = self.np_random.integers(SHORTEST_CORRIDOR, LONGEST_CORRIDOR + 1)
        return self._sign


class QNetwork(nn.Module):
    """Gives the value of each action. Unless it is recurrent, it forgets its state at each step."""

    def __init__(self, *, recurrent: bool) -> None:
        super().__init__()
        self.recurrent = recurrent
        self.embedding = nn.Embedding(len(VIEWS), STATE_SIZE)
        self.cell = nn.GRUCell(STATE_SIZE, STATE_SIZE)
        self.head = nn.Linear(STATE_SIZE, 2)

    def forward(self, view: torch.Tensor, state: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Takes one step of a batch, and returns the values, as [batch, 2], and the next state."""
        state = self.cell(self.embedding(view), state if self.recurrent else None)
        return self.head(state), state


def make_envs(count: int) -> gymnasium.vector.VectorEnv:
    """Returns so many environments, each of which resets in the step that ends its episode."""
    mode = gymnasium.vector.AutoresetMode.SAME_STEP
    return gymnasium.vector.SyncVectorEnv([Junctions] * count, autoreset_mode=mode)


def unroll(network: QNetwork, batch: Batch, burn_in: int) -> torch.Tensor:
    """Returns the values of the rows after the burn-in, as [batch, time, 2]."""
    views = torch.as_tensor(batch.data["view"])
    mask = torch.as_tensor(batch.mask)
    state = torch.zeros(len(views), STATE_SIZE)
    with torch.no_grad():
        for time in range(burn_in):
            _, state = network(views[:, time], state)
            state *= mask[:, time, None]  # Before an episode's first row, there is only padding.
    values = []
    for time in range(burn_in, views.shape[1]):
        value, state = network(views[:, time], state)
        values.append(value)
    return torch.stack(values, 1)


def double_dqn_loss(
    network: QNetwork, target: QNetwork, batch: Batch, burn_in: int
) -> torch.Tensor:
    """Returns the mean loss of the real rows after the burn-in."""
    action = torch.as_tensor(batch.data["action"][:, burn_in:])
    reward = torch.as_tensor(batch.data["reward"][:, burn_in:])
    last = torch.as_tensor(batch.last[:, burn_in:])
    values = unroll(network, batch, burn_in)
    with torch.no_grad():
        best_action = values.argmax(2, keepdim=True)
        best_value = unroll(target, batch, burn_in).gather(2, best_action).squeeze(2)
    next_value = nn.functional.pad(best_value[:, 1:], (0, 1))
    errors = reward + GAMMA * ~last * next_value - values.gather(2, action[..., None]).squeeze(2)

    # A sequence's final row has no next value, so it has a target only if it ends its episode.
    has_target = torch.tensor(batch.mask[:, burn_in:])
    has_target[:, -1] = last[:, -1]
    return errors[has_target].square().mean()


@torch.no_grad()
def evaluate(network: QNetwork, seed: int) -> float:
    """Returns how many junctions the greedy policy passes, as the mean over new episodes."""
    envs = make_envs(EVALUATION_EPISODES)
    views, _ = envs.reset(seed=seed)
    state = torch.zeros(EVALUATION_EPISODES, STATE_SIZE)
    returns = np.zeros(EVALUATION_EPISODES)
    is_running = np.ones(EVALUATION_EPISODES, bool)
    while is_running.any():
        values, state = network(torch.as_tensor(views), state)
        views, rewards, terminated, _, _ = envs.step(values.argmax(1).numpy())
        returns += rewards * is_running
        is_running &= ~terminated
    return float(returns.mean())


def train(
    address: str, seed: int, *, recurrent: bool, burn_in: int = BURN_IN, rounds: int = ROUNDS
) -> None:
    """Plays and learns in turns, and prints the greedy policy's mean return as it goes."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    network = QNetwork(recurrent=recurrent)
    target = copy.deepcopy(network)
    optimizer = torch.optim.Adam(network.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, total_iters=rounds)
    envs = make_envs(ENVS)
    views, _ = envs.reset(seed=int(rng.integers(2**31)))
    state = torch.zeros(ENVS, STATE_SIZE)
    with Buffer(address, name=BUFFER) as buffer:
        buffer.clear()

    with (
        Writer(address, buffer=BUFFER, envs=ENVS) as writer,
        Reader(
            address,
            buffer=BUFFER,
            batch_size=BATCH_SIZE,
            sequence_length=SEQUENCE_LENGTH,
            burn_in=burn_in,
            seed=seed,
        ) as reader,
    ):
        for round_number in range(1, rounds + 1):
            for _ in range(STEPS_PER_ROUND):
                with torch.no_grad():
                    values, state = network(torch.as_tensor(views), state)
                explores = rng.random(ENVS) < EPSILON
                actions = np.where(explores, rng.integers(2, size=ENVS), values.argmax(1).numpy())
                next_views, rewards, terminated, _, _ = envs.step(actions)
                row = {"view": views, "action": actions, "reward": rewards.astype(np.float32)}
                writer.add(row, last=terminated)
                views = next_views
                state[terminated] = 0
            writer.flush()  # So that the updates below can sample these rows.

            for _ in range(UPDATES_PER_ROUND):
                optimizer.zero_grad()
                double_dqn_loss(network, target, reader.sample(), burn_in).backward()
                optimizer.step()
            schedule.step()
            target.load_state_dict(network.state_dict())

            if round_number % ROUNDS_PER_EVALUATION == 0:
                mean_return = evaluate(network, seed=int(rng.integers(2**31)))
                updates = round_number * UPDATES_PER_ROUND
                print(f"update {updates}: mean return {mean_return:.2f}", flush=True)


def main() -> None:
    """Runs one seed."""
    parser = argparse.ArgumentParser(description="Recurrent DQN with burn-in on a memory task.")
    parser.add_argument("address", help="the server, as HOST:PORT")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--feed_forward", action="store_true", help="give the network no memory")
    parser.add_argument("--burn_in", type=int, default=BURN_IN, help="rows before each sequence")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    recurrent = not arguments.feed_forward
    train(arguments.address, arguments.seed, recurrent=recurrent, burn_in=arguments.burn_in)


if __name__ == "__main__":
    main()
