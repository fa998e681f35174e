"""Keeps an off-policy learner and its actors to `agent.steps_per_update`.

The learner makes an update only when enough steps have been collected for it. The actors take only
the steps that the learner grants them, which stay a few rounds ahead of its updates. A round is the
run of updates between two publications of the policy.
"""

import math
from typing import NamedTuple

from ..progress.counters import Progress

# How far the actors may run ahead, so that they go on collecting while the learner trains.
_LEAD_ROUNDS = 3


class _Origin(NamedTuple):
    """The run's counters at the moment from which the ratio is kept."""

    env_steps: int
    updates: int


class Pace:
    """Says how many updates are due, and how many steps each actor may take.

    It counts from the moment at which replay holds enough, so neither the warm-up nor the steps
    before a resume earn any updates. Call `observe` before each use of the other methods.
    """

    def __init__(self, steps_per_update: float, updates_per_round: int, max_steps: int) -> None:
        self._steps_per_update = steps_per_update
        self._updates_per_round = updates_per_round
        self._max_steps = max_steps
        self._origin: _Origin | None = None  # None while replay holds too little.
        self._missing_steps = 0

    def observe(self, progress: Progress, missing_steps: int) -> None:
        """Takes how many more steps replay must hold before it is worth sampling."""
        self._missing_steps = missing_steps
        if missing_steps > 0:
            self._origin = None
        elif self._origin is None:
            self._origin = _Origin(progress.env_steps, progress.updates)

    def cancel_due_updates(self) -> None:
        """Gives up the updates that are due, and counts afresh from the next `observe`.

        It is for when replay has enough steps but no whole window to sample yet. The actors would
        otherwise wait for updates that cannot be made until they go on.
        """
        self._origin = None

    def updates_due(self, progress: Progress) -> int:
        """Returns a whole round of updates or none, and at the run's end what is left of one."""
        if self._origin is None:
            return 0
        steps = progress.env_steps - self._origin.env_steps
        earned = math.floor(steps / self._steps_per_update)
        owed = earned - (progress.updates - self._origin.updates)
        if owed >= self._updates_per_round:
            return self._updates_per_round
        return owed if progress.env_steps >= self._max_steps else 0

    def allowances(self, progress: Progress, unused: dict[int, int], envs: int) -> dict[int, int]:
        """Returns how many steps each actor may take beyond those that it has delivered.

        Args:
            progress: The run's counters.
            unused: For each live actor, the steps that it was granted and has not delivered. They
                are never taken back, since they may be on their way.
            envs: The environments of all live actors. The lead has room for one step of each.
        """
        if self._origin is None:
            lead = self._missing_steps
            step_limit = progress.env_steps + lead
        else:
            lead_steps = _LEAD_ROUNDS * self._updates_per_round * self._steps_per_update
            lead = max(math.ceil(lead_steps), envs)
            updates = progress.updates - self._origin.updates
            steps_trained_on = math.ceil(updates * self._steps_per_update)
            step_limit = self._origin.env_steps + steps_trained_on + lead
        step_limit = min(step_limit, self._max_steps)
        free_steps = step_limit - progress.env_steps - sum(unused.values())
        # No actor gets more than its share of the lead, so a slow one cannot stall the others.
        share = math.ceil(lead / max(len(unused), 1))
        return _top_up(unused, free_steps, most_each=share)


def _top_up(unused: dict[int, int], free_steps: int, most_each: int) -> dict[int, int]:
    """Spreads `free_steps` evenly over the actors, raising none above `most_each`."""
    allowances = dict(unused)
    # The fullest come first, so that what they have no room for goes to the others.
    fullest_first = sorted(unused, key=lambda actor: unused[actor], reverse=True)
    for served, actor in enumerate(fullest_first):
        even_part = math.ceil(free_steps / (len(unused) - served))
        more = max(min(most_each - unused[actor], even_part), 0)
        allowances[actor] += more
        free_steps -= more
    return allowances
