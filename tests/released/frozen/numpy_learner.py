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

FIRST, MID, LAST = 0, 1, 2
# BlockObserver takes any named tuple that starts with a step type.
Step = collections.namedtuple("Step", "step_type observation action reward discount")


def collect(env, observer, episodes):
    """Random episodes. Each ends with a row for its last observation."""
    for _ in range(episodes):
        state, step_type, over = env.reset()[0], FIRST, False
        while not over:
            action = env.action_space.sample()
            following, reward, terminated, truncated, _ = env.step(action)
            observer(Step(step_type, state, action, float(reward), float(not terminated)))
            state, step_type, over = following, MID, terminated or truncated
        observer(Step(LAST, state, 0, 0.0, 0.0))


def learn(stream, shape, updates):
    q, batches = np.zeros(shape), stream.as_numpy()
    for _ in range(updates):
        batch = next(batches)  # Each array is [batch_size, 2].
        state, following = batch["observation"].T
        target = batch["reward"][:, 0] + 0.9 * batch["discount"][:, 0] * q[following].max(axis=1)
        q[state, batch["action"][:, 0]] = target
    return q


def play(env, q):
    state, over = env.reset()[0], False
    while not over:
        state, reward, terminated, truncated, _ = env.step(q[state].argmax())
        over = terminated or truncated
    return reward


def main():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    # The server does need TensorFlow, so it gets a process of its own.
    flags = ["--config=item_tables", "--set=replay.tables={}", f"--port={port}"]
    server = subprocess.Popen([sys.executable, "-m", "sluice", "server", *flags])
    try:
        address, env = f"127.0.0.1:{port}", gymnasium.make("FrozenLake-v1", is_slippery=False)
        env.action_space.seed(0)
        with BlockObserver(address) as observer:
            collect(env, observer, episodes=2000)
        with SequenceStream(address, sequence_length=2, batch_size=256) as stream:
            q = learn(stream, (env.observation_space.n, env.action_space.n), updates=500)
        print(f"return {play(env, q)}, TensorFlow imported: {'tensorflow' in sys.modules}")
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    main()
