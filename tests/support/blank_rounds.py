"""Makes the data of a round of updates for any task, from rows of zeros and with no server."""

from unittest import mock

import numpy as np

from learner.loops.rollout import Rollout
from learner.loops.transitions import TransitionExtractor
from learner.updates.updater import RoundResult
from sluice_client.wire.blocks import INDEX, KIND, BlockFormat
from sluice_client.wire.layout import RowKind

_ROWS = 8


def updater_data(task, trainer):
    """Returns what a built-in trainer hands to its updater. No update is made."""
    blocks = BlockFormat(task.layout, context=0, length=_ROWS)
    rows = {field.name: np.zeros((_ROWS, *field.shape), field.dtype) for field in blocks.fields}
    rows[INDEX][:] = range(_ROWS)
    rows[KIND][:] = RowKind.STEP.value
    for leaf in task.actions:
        rows[leaf.field.name][:] = getattr(leaf.space, "start", 0)
    with mock.patch.object(trainer, "updater") as updater:
        updater.return_value = RoundResult({}, np.zeros(0))
        if task.agent.type == "ppo":
            trainer.learn(Rollout(blocks, rows, steps=np.arange(1, _ROWS), dropped=0))
        else:
            trainer.learn(_one_batch(task, blocks, rows), 1)
    return updater.call_args.args[0]


def _one_batch(task, blocks, rows):
    extractor = TransitionExtractor(blocks, task.observations, task.agent.n_step, task.agent.gamma)
    batch = extractor.gather(rows, np.zeros(task.agent.batch_size, np.int64))
    batch["weight"] = np.ones_like(batch["reward"])
    return {name: column[None] for name, column in batch.items()}
