"""The counters that say how far a run has come."""

import dataclasses

from sluice_core.config.schema import Config

from .cohorts import Cohort


@dataclasses.dataclass
class Progress:
    """The counters of a run, which carry on across resumes.

    Checkpoints store the fields under these names. Only the training thread changes them.

    Attributes:
        env_steps: The environment steps that count towards `learner.max_steps`.
        updates: The gradient updates made.
        policy_version: How many times the policy has been trained and handed to the actors.
        dropped_steps: The steps that an on-policy algorithm received and did not train on.
        stage: The current stage of the curriculum, from 0.
        cohorts: The latest groups of episodes, whose mean return is the training curve.
        shard_steps: Each server's own count of steps when `env_steps` was last brought up to date.
    """

    env_steps: int = 0
    updates: int = 0
    policy_version: int = 0
    dropped_steps: int = 0
    stage: int = 0
    cohorts: list[Cohort] = dataclasses.field(default_factory=list)
    shard_steps: dict[str, int] = dataclasses.field(default_factory=dict)

    def position(self, config: Config) -> int:
        """Returns the count that intervals go by: the steps, with each offline update as one."""
        return self.env_steps + min(self.updates, config.learner.offline_updates)

    def remaining(self, config: Config) -> float:
        """Returns the share of the run that is left, from 1 down to 0."""
        learner = config.learner
        steps_left = max(learner.max_steps - self.env_steps, 0)
        offline_updates_left = max(learner.offline_updates - self.updates, 0)
        return (steps_left + offline_updates_left) / (learner.max_steps + learner.offline_updates)
