"""Prioritized replay on the Blind Cliffwalk (Schaul et al., 2016), with Q-learning in PyTorch.

In each state of a chain, one action leads on and the other ends the episode. Only the step off the
chain's far end has a reward, so replay holds that one step among two thousand others. This counts
the updates that Q-learning needs to find the true values, with priorities or with uniform draws:

    sluice server --config=examples/blind_cliffwalk.yaml
    python examples/blind_cliffwalk.py localhost:8008
    python examples/blind_cliffwalk.py localhost:8008 --uniform

It needs only sluice-client and PyTorch. Each run first clears its buffer.
"""

import argparse
import itertools
import sys

import numpy as np
import torch
from torch import nn

from sluice_client import Buffer, Reader, Writer

STATES = 10
GAMMA = 1 - 1 / STATES
BATCH_SIZE = 32
STEP_SIZE = 0.25
MIN_PRIORITY = 1e-4  # A step whose error was once zero must still be drawn again.
TARGET_ERROR = 1e-3  # The mean squared error of the values at which they count as learned.
MAX_UPDATES = 100_000


def right_action(state: int) -> int:
    """Returns the action that leads on from a state."""
    return state % 2


def true_values() -> torch.Tensor:
    """Returns the optimal value of each action in each state, as [STATES, 2]."""
    values = torch.zeros(STATES, 2)
    for state in range(STATES):
        values[state, right_action(state)] = GAMMA ** (STATES - 1 - state)
    return values


def all_episodes(seed: int) -> dict[str, np.ndarray]:
    """Plays every sequence of actions once, in random order, and returns the steps as columns."""
    plans = list(itertools.product([0, 1], repeat=STATES))
    rows = []
    for plan in np.random.default_rng(seed).permutation(plans):
        for state, action in enumerate(plan):
            falls = action != right_action(state)
            arrives = not falls and state == STATES - 1
            done = falls or arrives
            rows.append(
                {
                    "state": state,
                    "action": action,
                    "reward": np.float32(arrives),
                    "next_state": 0 if done else state + 1,
                    "done": done,
                }
            )
            if done:
                break
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def learn(reader: Reader, seed: int, *, prioritized: bool) -> int | None:
    """Runs tabular Q-learning until the values are right, and returns the number of updates.

    It returns None if `MAX_UPDATES` are too few. The loss leaves out `batch.weight`: the task is
    deterministic, so how often a step is drawn does not change the values that it leads to.
    """
    torch.manual_seed(seed)
    values = nn.Parameter(0.1 * torch.randn(STATES, 2))
    optimizer = torch.optim.SGD([values], lr=STEP_SIZE)
    wanted = true_values()
    for update in range(1, MAX_UPDATES + 1):
        batch = reader.sample()
        steps = {name: torch.as_tensor(array) for name, array in batch.data.items()}
        next_value = values.detach()[steps["next_state"]].amax(1)
        target = steps["reward"] + GAMMA * ~steps["done"] * next_value
        errors = target - values[steps["state"], steps["action"]]
        loss = errors.square().mean() / 2
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if prioritized:
            reader.update_priorities(batch.key, errors.detach().abs() + MIN_PRIORITY)
        if nn.functional.mse_loss(values.detach(), wanted) < TARGET_ERROR:
            return update
    return None


def train(address: str, seed: int, *, prioritized: bool) -> int | None:
    """Fills a buffer, learns from it, and returns what `learn` does."""
    name = "cliffwalk" if prioritized else "cliffwalk_uniform"
    with Buffer(address, name=name) as buffer:
        buffer.clear()
    steps = all_episodes(seed)
    with Writer(address, buffer=name) as writer:
        writer.extend(steps, last=steps["done"])  # New steps get the highest priority so far.
    with Reader(address, buffer=name, batch_size=BATCH_SIZE, seed=seed) as reader:
        return learn(reader, seed, prioritized=prioritized)


def main() -> None:
    """Runs one seed, and prints the result."""
    parser = argparse.ArgumentParser(description="Prioritized replay on the Blind Cliffwalk.")
    parser.add_argument("address", help="the server, as HOST:PORT")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--uniform", action="store_true", help="draw without priorities")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    updates = train(arguments.address, arguments.seed, prioritized=not arguments.uniform)
    if updates is None:
        sys.exit(f"The values were not learned in {MAX_UPDATES} updates.")
    print(f"The values were learned in {updates} updates.")


if __name__ == "__main__":
    main()
