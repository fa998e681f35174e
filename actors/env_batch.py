"""Steps several environments together, and replaces those that fail.

One call of `EnvBatch.step` gives at most one row for each environment: a step or a reset.
"""

import math
from collections.abc import Callable, Mapping
from typing import Self

import numpy as np

from sluice_client.wire.message import Episode
from sluice_core.envs.task import Task
from sluice_core.processes.watchdog import Watchdog

from .stepping.rows import Rows
from .stepping.single_envs import SingleEnvs
from .stepping.vector_envs import VectorEnvs


class EnvBatch:
    """An actor's environments, which give one row each at every call of `step`.

    A row is an action with what came back from it. The reset that begins an episode is a row of
    its own, and does not count as a step. An environment that raises, hangs or gives a value that
    is not finite has a *fault*: its row is left out, and a new environment takes its place.

    The arrays below have a row for each environment, and the next call overwrites them. The batch
    must be used in the main thread, which is the one that the watchdog can interrupt.

    Args:
        seeds: The source of every environment's seed.
        name: What errors call the owner of the batch, such as "actor 3".
        watchdog: Interrupts a call to an environment that hangs.
        stage: Returns the current stage of the curriculum.

    Attributes:
        kinds: The `RowKind` of each row.
        columns: The rows, by field name, in the order of the task's layout. The caller fills in the
            policy's fields. Of a stack of frames, a row holds only the newest.
        observations: The policy's inputs, with whole stacks of frames.
    """

    def __init__(
        self,
        task: Task,
        seeds: np.random.SeedSequence,
        name: str,
        watchdog: Watchdog,
        stage: Callable[[], int] = lambda: 0,
    ) -> None:
        rows = Rows(task)
        self.kinds = rows.kinds
        self.columns = rows.columns
        self.observations = rows.observations
        self._envs: SingleEnvs | VectorEnvs
        if task.env.vector:
            self._envs = VectorEnvs(task, rows, seeds, name, watchdog)
        else:
            self._envs = SingleEnvs(task, rows, seeds, name, watchdog, stage)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._envs.close()

    @property
    def steps(self) -> int:
        """The steps in all the rows so far."""
        return self._envs.steps

    def step(self, actions: Mapping[str, np.ndarray], max_steps: float = math.inf) -> list[Episode]:
        """Fills in the environments' next rows, and returns the episodes that ended in them.

        At most `max_steps` rows are steps. An environment that has no row has the kind `IDLE`.

        `actions` has a batch of each of the action's arrays, by the name of its field, and may have
        the policy's other fields. With `env.vector`, a row may be of a step that was taken in an
        earlier call. Those fields of it in `columns` are then set to what that call was given.

        Raises:
            DataError: An observation or reward does not fit its space.
            SluiceError: One place in the batch has had more than `max_restarts` faults in a row.
        """
        return self._envs.step(actions, max_steps)
