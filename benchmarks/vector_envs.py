"""Sets native vector environments against single ones: `python -m benchmarks.vector_envs`.

Each round measures one side and then the other, and the ratio is taken round by round.
"""

import functools
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
from absl import app, flags

from actors.env_batch import EnvBatch
from sluice_core.config import loader
from sluice_core.envs.task import make_task
from sluice_core.processes.watchdog import Watchdog

from . import harness
from .tables import print_table, ratios, spread
from .timing import repeat

_ROUNDS = flags.DEFINE_integer("rounds", 3, "How often each case is measured.")
_SECONDS = flags.DEFINE_float("seconds", 1.0, "For how long environments are stepped each time.")

_Section = dict[str, Any]  # The `env` section of a config.

_CARTPOLE = {"id": "CartPole-v1"}
_VECTOR_CARTPOLE = {**_CARTPOLE, "vector": True}
# Both kinds of Pong skip four frames, shrink them to 84x84 in gray, and stack four.
_PONG = {
    "id": "ALE/Pong-v5",
    "kwargs": {"frameskip": 1},
    "wrappers": [{"name": "AtariPreprocessing"}],
    "frame_stack": 4,
}
_TRAINING_ENVS = 256
_ROLLOUT_STEPS = 8192
_ROLLOUTS = 10
_HANG_SECONDS = 120


def _vector_pong(**kwargs: Any) -> _Section:
    kwargs |= {"stack_num": 1, "reward_clipping": False, "use_fire_reset": False}
    return {"id": "ALE/Pong-v5", "vector": True, "kwargs": kwargs, "frame_stack": 4}


def _stepping_rate(env: _Section, envs: int) -> float:
    """The steps a second of an actor's environments under random actions, with no server."""
    config = {"env": env, "agent": {"type": "ppo"}, "actors": {"envs_per_actor": envs}}
    task = make_task(loader.load(config))
    rng = np.random.default_rng(0)
    watchdog = Watchdog(_HANG_SECONDS, on_stuck=lambda: None)
    seeds = np.random.SeedSequence(0)
    with watchdog.running(), EnvBatch(task, seeds, "the benchmark", watchdog) as batch:
        batch.step(batch.columns)  # This makes and resets the environments.

        def step() -> None:
            batch.step({"action": rng.integers(task.action_space.n, size=envs)})

        _, elapsed = repeat(step, _SECONDS.value)
        return batch.steps / elapsed


def _training_rate(env: _Section, envs: int) -> float:
    """The steps a second of a whole PPO run with one actor, from its second rollout on."""
    config = {
        "env": env,
        "agent": {"type": "ppo", "rollout_steps": _ROLLOUT_STEPS, "batch_size": 1024, "epochs": 4},
        "actors": {"count": 1, "envs_per_actor": envs},
        "learner": {"max_steps": _ROLLOUTS * _ROLLOUT_STEPS, "log_interval": _ROLLOUT_STEPS},
    }
    with tempfile.TemporaryDirectory() as run_dir:
        harness.train(config, run_dir)
        _, first, *_, last, _ = harness.metrics(run_dir)  # The very last comes after a save.
    return (last["env_steps"] - first["env_steps"]) / (last["time"] - first["time"])


def _compare(
    work: str,
    measure: Callable[[_Section, int], float],
    single: _Section,
    vector: _Section,
    envs: int,
) -> list[str]:
    single_rates = []
    vector_rates = []
    for _ in range(_ROUNDS.value):
        single_rates.append(measure(single, envs))
        vector_rates.append(measure(vector, envs))
    gain = spread(ratios(vector_rates, single_rates), digits=2)
    return [work, f"{envs:,}", spread(single_rates), spread(vector_rates), gain]


def main(_: list[str]) -> None:
    """Prints the table."""
    cartpole = functools.partial(_compare, "Stepping CartPole", _stepping_rate)
    rows = [cartpole(_CARTPOLE, _VECTOR_CARTPOLE, envs) for envs in (4, 32, 256)]
    pongs = {"one thread": _vector_pong(num_threads=1), "all cores": _vector_pong()}
    for threads, vector in pongs.items():
        rows.append(_compare(f"Stepping Pong, {threads}", _stepping_rate, _PONG, vector, 8))
    training = "Training PPO on CartPole"
    rows.append(_compare(training, _training_rate, _CARTPOLE, _VECTOR_CARTPOLE, _TRAINING_ENVS))
    print_table(["work", "environments", "single, steps/s", "vector, steps/s", "ratio"], rows)


if __name__ == "__main__":
    app.run(main)
