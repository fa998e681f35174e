"""A learner without TensorFlow: Q-learning in NumPy, on batches from a Sluice server.

python examples/numpy_learner.py
"""

import collections
import socket
import subprocess
import sys

import gymnasium
import numpy as np

from sluice import BlockObserver, SequenceStream

GAMMA = 0.9
FIRST, MID, LAST = range(3)  # TF-Agents' step types.
# BlockObserver takes any named tuple that starts with a step type.
Step = collections.namedtuple("Step", "step_type observation action reward discount")


def collect(env, observer, episodes):
    """Writes episodes of random actions. Each ends with one more step, for its last observation."""
    for _ in range(episodes):
        state, _ = env.reset()
        step_type = FIRST
        done = False
        while not done:
            action = env.action_space.sample()
            next_state, reward, terminated, truncated, _ = env.step(action)
            observer(Step(step_type, state, action, float(reward), float(not terminated)))
            state = next_state
            step_type = MID
            done = terminated or truncated
        observer(Step(LAST, state, 0, 0.0, 0.0))


def learn(stream, shape, updates):
    """Returns a table of Q-values, by state and action, learned from pairs of successive steps."""
    q_values = np.zeros(shape)
    batches = stream.as_numpy()
    for _ in range(updates):
        batch = next(batches)  # Each array is [batch_size, 2].
        state, next_state = batch["observation"].T
        action = batch["action"][:, 0]
        reward = batch["reward"][:, 0]
        discount = batch["discount"][:, 0]
        # The lake is not slippery, so a target needs no averaging.
        q_values[state, action] = reward + GAMMA * discount * q_values[next_state].max(axis=1)
    return q_values


def play(env, q_values):
    """Plays one greedy episode and returns its last reward, which is 1 if it reached the goal."""
    state, _ = env.reset()
    done = False
    while not done:
        state, reward, terminated, truncated, _ = env.step(q_values[state].argmax())
        done = terminated or truncated
    return reward


def main():
    """Starts a server, fills it with random episodes, and learns from them."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    # With no agent and no plain tables in its config, a server takes its fields from the writer.
    flags = ["--config=item_tables", "--set=replay.tables={}", f"--port={port}"]
    server = subprocess.Popen([sys.executable, "-m", "sluice", "server", *flags])
    try:
        address = f"127.0.0.1:{port}"
        env = gymnasium.make("FrozenLake-v1", is_slippery=False)
        env.action_space.seed(0)
        with BlockObserver(address) as observer:
            collect(env, observer, episodes=2000)
        with SequenceStream(address, sequence_length=2, batch_size=256) as stream:
            q_values = learn(stream, (env.observation_space.n, env.action_space.n), updates=500)
        print(f"return {play(env, q_values)}, TensorFlow imported: {'tensorflow' in sys.modules}")
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    main()
