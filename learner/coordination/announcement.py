"""Everything that the learner has to tell the actors at one moment."""

import dataclasses
from collections.abc import Container, Mapping
from typing import Any, Literal

from sluice_client.wire.state import Grant, LearnerState

from ..progress import curve
from ..progress.counters import Progress

EndStatus = Literal["stopped", "done", "failed"]


@dataclasses.dataclass(frozen=True)
class Announcement:
    """The policy, the grants and the status that belong together.

    It is frozen, so that a thread which publishes it cannot pair one policy with the version or the
    grants of another. Only `progress` goes on changing, so that each heartbeat has fresh counters.

    Attributes:
        learner_id: A random number that tells this learner process from any other.
        max_steps: The run's `learner.max_steps`.
        start_number: How many learners ran on the run folder before this one.
        progress: The run's counters.
        status: "running", or how the run ended.
        policy_version: The version of `policy`, or -1 before there is one.
        policy: The serialized policy, already wrapped in the Reverb request that inserts it into
            a server's table. It is None before there is one.
        grants: The total steps that each actor may have taken, by its writer's id.
    """

    learner_id: int
    max_steps: int
    start_number: int = 0
    progress: Progress = dataclasses.field(default_factory=Progress)
    status: Literal["running"] | EndStatus = "running"
    policy_version: int = -1
    policy: Any = None
    grants: Mapping[int, Grant] = dataclasses.field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing to tell yet. A running learner's state must name a policy."""
        return self.policy is None and self.status == "running"

    def as_state(self, writers: Container[int], beat: int, stats: dict[str, float]) -> LearnerState:
        """Returns the record for a server that has these writers, with only their grants."""
        return LearnerState(
            learner_id=self.learner_id,
            beat=beat,
            status=self.status,
            start=self.start_number,
            policy_version=self.policy_version,
            grants={actor: grant for actor, grant in self.grants.items() if actor in writers},
            env_steps=self.progress.env_steps,
            max_steps=self.max_steps,
            updates=self.progress.updates,
            stage=self.progress.stage,
            mean_return=curve.mean_return(self.progress),
            stats=stats,
        )
