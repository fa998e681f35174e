"""The training curve, and the curriculum that follows it."""

import logging

from sluice_core.config.schema import Config

from .cohorts import Cohort
from .counters import Progress

_log = logging.getLogger("sluice")

_EPISODES = 20


def add(progress: Progress, cohort: Cohort) -> None:
    """Keeps the fewest of the latest cohorts that have enough episodes."""
    window = [*progress.cohorts, cohort]
    while sum(kept.episodes for kept in window[1:]) >= _EPISODES:
        del window[0]
    progress.cohorts = window


def mean_return(progress: Progress) -> float | None:
    window = progress.cohorts
    episodes = sum(cohort.episodes for cohort in window)
    return sum(c.episodes * c.mean_return for c in window) / episodes if episodes else None


def advance_curriculum(progress: Progress, config: Config) -> None:
    """Enters each stage whose progress or return has been reached. It never goes back."""
    stages = config.env.randomize.curriculum if config.env else ()
    for stage in stages[progress.stage :]:
        earned = [cohort for cohort in progress.cohorts if cohort.stage >= progress.stage]
        is_known = earned == progress.cohorts and sum(c.episodes for c in earned) >= _EPISODES
        by_return = is_known and stage.at_return is not None
        by_return = by_return and mean_return(progress) >= stage.at_return  # type: ignore[operator]
        steps = None if stage.at_progress is None else stage.at_progress * config.learner.max_steps
        if not by_return and (steps is None or progress.env_steps < steps):
            return
        progress.stage += 1
        _log.info("The curriculum enters stage %d of %d at step %d.",
                  progress.stage, len(stages), progress.env_steps)  # fmt: skip
