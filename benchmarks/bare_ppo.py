"""Times PPO's work alone, with no replay: `python -m benchmarks.bare_ppo ACTORS ENVS SECONDS`.

Processes step their environments with the policy and keep nothing, and then the updates run on
data held in memory. The two take turns, as in training. So this is the most that Sluice could
reach if storing steps, computing advantages and publishing the policy cost nothing.
"""

import concurrent.futures
import functools
import multiprocessing
import sys

import gymnasium
import numpy as np

from sluice_core.algorithms.ppo import PpoConfig
from sluice_core.config import loader
from sluice_core.envs import environments
from sluice_core.envs.task import make_task
from sluice_core.policies.graph_policy import GraphPolicy
from sluice_core.spaces.actions import fitted

from . import bare_trainer
from .timing import seconds_per_call

_PRESET = "ppo_halfcheetah"
_WARM_UP_SECONDS = 2.0  # So that every process has made its environments.
# The arrays of one HalfCheetah step, as the learner's updates take them.
_SHAPES = {"observation/0": (17,), "action": (6,), "advantage": (), "return": ()}


class _BareActor:
    """Steps some environments with a policy, and neither checks nor stores what they return."""

    def __init__(self, model: bytes, env_count: int) -> None:
        env_config = loader.load(_PRESET).env
        self._envs: list[gymnasium.Env] = [environments.make(env_config) for _ in range(env_count)]
        self._observations = np.array([env.reset()[0] for env in self._envs], np.float32)
        self._action_space = self._envs[0].action_space
        self._rng = np.random.default_rng(0)
        self._policy = GraphPolicy()
        self._policy.load(model)

    def collect(self, steps: int) -> None:
        """Takes that many steps, over all its environments."""
        for _ in range(steps // len(self._envs)):
            actions = self._policy.act([self._observations], self._rng)["action"]
            actions = fitted(self._action_space, actions)
            for index, env in enumerate(self._envs):
                observation, _, terminated, truncated, _ = env.step(actions[index])
                if terminated or truncated:
                    observation, _ = env.reset()
                self._observations[index] = observation


@functools.cache
def _actor_of_this_process(model: bytes, env_count: int) -> _BareActor:
    return _BareActor(model, env_count)


def _collect(model: bytes, env_count: int, steps: int) -> None:
    _actor_of_this_process(model, env_count).collect(steps)


def steps_per_second(actor_count: int, envs_per_actor: int, seconds: float) -> float:
    """The rate of the `ppo_halfcheetah` preset's work."""
    task = make_task(loader.load(_PRESET))
    config = task.agent
    assert isinstance(config, PpoConfig)
    trainer = bare_trainer.build(task)
    from learner.algorithms import ppo, ppo_minibatches  # They need TensorFlow, and actors do not.

    model = trainer.policy.serialize()

    rng = np.random.default_rng(0)
    minibatches = ppo_minibatches.shuffle(config.rollout_steps, config, rng)
    shapes = _SHAPES | {ppo.OLD_LOG_PROBABILITY: ()}
    data = {
        name: rng.random((config.rollout_steps, *shape), np.float32)
        for name, shape in shapes.items()
    }
    data[ppo_minibatches.INDICES] = minibatches.indices

    collect = functools.partial(_collect, model, envs_per_actor)
    steps_by_actor = [config.rollout_steps // actor_count] * actor_count
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(actor_count, context) as actors:

        def collect_and_train() -> None:
            list(actors.map(collect, steps_by_actor))
            trainer.updater(data, minibatches.updates)

        seconds_per_call(collect_and_train, _WARM_UP_SECONDS)
        return config.rollout_steps / seconds_per_call(collect_and_train, seconds)


if __name__ == "__main__":
    print(steps_per_second(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
