"""The training curve: the mean return of the latest episodes that were collected for training.

Episodes count in cohorts, which are groups that began one after another. `cohorts.py` says why.
"""

from collections.abc import Iterable

from sluice_core.config.env import EnvConfig
from sluice_core.envs import info_metrics

from .cohorts import Cohort
from .counters import Progress

# The curve is a mean over at least this many episodes, once there have been so many.
LEAST_EPISODES = 20


def add(progress: Progress, cohort: Cohort) -> None:
    """Adds a cohort to the curve, and drops the oldest ones while enough episodes remain."""
    cohorts = [*progress.cohorts, cohort]
    while count_episodes(cohorts[1:]) >= LEAST_EPISODES:
        del cohorts[0]
    progress.cohorts = cohorts  # A new list, since other threads read the old one.


def mean_return(progress: Progress) -> float | None:
    """Returns the curve's latest value, or None until the first cohort is complete."""
    cohorts = progress.cohorts
    episodes = count_episodes(cohorts)
    if not episodes:
        return None
    return sum(cohort.episodes * cohort.mean_return for cohort in cohorts) / episodes


def mean_metrics(progress: Progress, env: EnvConfig) -> dict[str, float | None]:
    """Returns `success_rate` and the config's other metrics, over the episodes of the curve."""
    cohorts = progress.cohorts
    totals = info_metrics.merged(cohort.metrics for cohort in cohorts)
    return info_metrics.means(env, totals, count_episodes(cohorts))


def count_episodes(cohorts: Iterable[Cohort]) -> int:
    """Returns how many episodes the cohorts have between them."""
    return sum(cohort.episodes for cohort in cohorts)
