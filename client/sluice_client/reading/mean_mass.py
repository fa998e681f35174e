"""Finds the mean mass of one reader's windows, which scales their importance weights.

A window is a sequence of rows (time steps of one environment), and its mass is a power of its first
row's priority. The servers' totals give the exact mean if they count just the rows at which this
reader's windows start. Otherwise the reader must estimate it from the blocks that it has drawn.
"""

import math
from typing import NamedTuple

from sluice_client.wire.priority_exchange import Totals

_TOLERANCE = 0.1  # Totals that are this close to an estimate are taken to be exact.
_WEIGHT_OF_LATEST_FETCH = 0.1
# If a few blocks have nearly all the mass, fetches say little about the windows in the rest.
_LEAST_SHARE_OF_STEPS_SEEN = 1 / 2


class FetchEstimates(NamedTuple):
    """What one fetch suggests about all the steps that its reader draws from.

    Attributes:
        mass: That of their windows in all, by the Horvitz-Thompson estimator.
        mass_by_draws: The same by the Hansen-Hurwitz estimator. That is exact if the servers draw
            each block by this reader's mass in it, while the first is if every block is fetched.
        windows: How many windows there are.
        steps: How many steps there are.
    """

    mass: float
    mass_by_draws: float
    windows: float
    steps: float


class MeanMass:
    """Chooses between the servers' totals and a reader's own estimates. It does no I/O.

    Priorities may change at any time, so the total mass comes from the latest fetch alone. The
    number of windows for each step does not depend on them, and is a running mean.
    """

    def __init__(self) -> None:
        self._fetch_count = 0
        self._windows = 0.0
        self._steps = 0.0

    def update(self, estimates: FetchEstimates, steps: float, totals: Totals | None) -> float:
        """Takes in a fetch that has some mass, and returns the mean mass of a window.

        Args:
            estimates: Those of the fetch.
            steps: How many steps the reader draws from.
            totals: The servers', or None if they are known to count other steps too.
        """
        self._fetch_count += 1
        weight = max(1 / self._fetch_count, _WEIGHT_OF_LATEST_FETCH)
        self._windows += weight * (estimates.windows - self._windows)
        self._steps += weight * (estimates.steps - self._steps)
        windows = self._windows * max(steps, 1) / max(self._steps, 1)
        if totals is None:
            return estimates.mass / windows
        mass_agrees = _agree(totals.sum, estimates.mass, estimates.mass_by_draws)
        has_seen_little = self._steps < _LEAST_SHARE_OF_STEPS_SEEN * steps
        if mass_agrees and (has_seen_little or _agree(totals.steps, windows)):
            return totals.sum / totals.steps
        return estimates.mass / windows


def _agree(total: float, *estimates: float) -> bool:
    return any(math.isclose(total, estimate, rel_tol=_TOLERANCE) for estimate in estimates)
