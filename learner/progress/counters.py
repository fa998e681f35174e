"""The counters of a run."""

import dataclasses

from sluice_core.config.schema import Config

from .cohorts import Cohort


@dataclasses.dataclass
class Progress:
    """The counters of a run, which carry on across resumes."""

    env_steps: int = 0
    updates: int = 0
    policy_version: int = 0
    dropped_steps: int = 0
    stage: int = 0  # Of the curriculum.
    cohorts: list[Cohort] = dataclasses.field(default_factory=list)  # The curve's latest.
    # Each server's own count when `env_steps` was last brought up to date.
    shard_steps: dict[str, int] = dataclasses.field(default_factory=dict)

    def position(self, config: Config) -> int:
        """What intervals and schedules go by: the steps, with each offline update as one."""
        return self.env_steps + min(self.updates, config.learner.offline_updates)

    def remaining(self, config: Config) -> float:
        """The share of the run that is left."""
        learner = config.learner
        left = max(learner.max_steps - self.env_steps, 0) + max(
            learner.offline_updates - self.updates, 0
        )
        return left / (learner.max_steps + learner.offline_updates)
