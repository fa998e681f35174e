"""Trainers with linear networks and set weights, whose losses can be worked out by hand."""

import numpy as np
import tensorflow as tf

from learner.algorithms import registry
from learner.loops.transitions import TransitionExtractor
from sluice_client.wire.blocks import INDEX, KIND, BlockFormat
from sluice_client.wire.layout import RowKind
from sluice_core.config import loader
from sluice_core.envs.task import make_task
from tests.support.processes import tiny


def linear_trainer(agent_type, env_id, **changes):
    """A task and its trainer, which has no hidden layers and learns too slowly to show."""
    changes = {"agent__hidden_sizes": [], "agent__learning_rate": 1e-12, **changes}
    changes["agent__scale_observations"] = False
    task = make_task(loader.load(tiny(agent_type, env={"id": env_id}, **changes)))
    return task, registry.build(task)


def set_layers(trainer, values):
    """Zeroes every kernel and bias, and then assigns `values` by their names in checkpoints."""
    for name, variable in trainer.weights.items():
        if name.endswith(("/kernel", "/bias")):
            variable.assign(tf.zeros_like(variable))
    for name, value in values.items():
        trainer.weights[name].assign(value)


def reset(position):
    """The row that starts an episode, with `position` as the observation's first number."""
    return step(position, reward=0) | {KIND: RowKind.RESET}


def step(position, reward, action=0, ending=None):
    """The row of a step. `ending` is "terminated", "truncated" or None."""
    return {
        KIND: RowKind.STEP,
        "position": position,
        "reward": reward,
        "action": action,
        "terminated": ending == "terminated",
        "truncated": ending == "truncated",
    }


def one_block(task, *rows):
    """The format and the columns of a block that holds just these rows."""
    blocks = BlockFormat(task.layout, context=0, length=len(rows))
    columns = {f.name: np.zeros((len(rows), *f.shape), f.dtype) for f in blocks.fields}
    columns[INDEX][:] = range(len(rows))
    for index, row in enumerate(rows):
        columns["observation"][index, 0] = row["position"]
        for name in row.keys() - {"position"}:
            columns[name][index] = row[name]
    return blocks, columns


def first_transition(task, *rows):
    """A round of one batch of one example: the transition that starts at the first of `rows`."""
    blocks, columns = one_block(task, *rows)
    extractor = TransitionExtractor(blocks, task.observations, task.agent.n_step, task.agent.gamma)
    batch = extractor.gather(columns, np.array([0]))
    return {name: column[None] for name, column in batch.items()}
