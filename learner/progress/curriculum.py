"""Moves a run through the stages of `env.randomize.curriculum`."""

import logging

from sluice_core.config.schema import Config

from . import curve
from .counters import Progress

_log = logging.getLogger("sluice")


def advance(progress: Progress, config: Config) -> None:
    """Enters each next stage whose return or share of the run is reached. It never goes back."""
    stages = config.env.randomize.curriculum if config.env else ()
    for stage in stages[progress.stage :]:
        by_return = stage.at_return is not None and _has_reached_return(progress, stage.at_return)
        by_steps = (
            stage.at_progress is not None
            and progress.env_steps >= stage.at_progress * config.learner.max_steps
        )
        if not (by_return or by_steps):
            return
        progress.stage += 1
        _log.info(
            "The curriculum enters stage %d of %d at step %d.",
            progress.stage,
            len(stages),
            progress.env_steps,
        )


def _has_reached_return(progress: Progress, wanted: float) -> bool:
    """Whether the curve is at `wanted` or above, on enough episodes, all of the current stage."""
    if any(cohort.stage < progress.stage for cohort in progress.cohorts):
        return False
    if curve.count_episodes(progress.cohorts) < curve.LEAST_EPISODES:
        return False
    mean_return = curve.mean_return(progress)
    return mean_return is not None and mean_return >= wanted
