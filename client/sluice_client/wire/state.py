"""The records that the server and the learner publish, as JSON in one-item tables.

A field's JSON key is its name, unless it gives another. Clients of other releases read those keys.
"""

from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from .blocks import BlockFormat
from .commands import Answers
from .tuning import Tuning

VERSION = 1
# A server knows which of a writer's messages it has, until its `left_writers` has risen by this.
REMEMBERED_WRITERS = 100_000


class WriterState(msgspec.Struct, kw_only=True):
    """What a server knows about one writer, such as an actor."""

    name: str = ""
    envs: int = 0
    # The number of its last message that the tables hold.
    sequence_number: int = msgspec.field(default=0, name="sequence")
    durable: int = 0  # The number of the last message that it will never have to send again.
    steps: int = 0  # The environment steps that it has sent.
    # Some of its rows may still be waiting for their block to fill.
    has_unavailable_rows: bool = msgspec.field(default=False, name="uncut")
    alive: bool = False  # It is an actor that has not closed, failed or fallen silent.
    problem: str | None = None  # Why the server dropped a message.
    silent_seconds: float = 0.0  # The time since its last message.
    stats: dict[str, float] = {}  # Its own figures, for monitoring.


class Flow(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Says when a buffer's clients must wait. With the defaults, none ever does."""

    warmup_steps: int = 1  # Readers wait until the buffer holds this many.
    is_queue: bool = False  # Its blocks are read once and in order.
    # If this is set, writers share so many steps, and wait while it is 0. Otherwise each may also
    # send one message of any size.
    room_steps: int | None = None
    most_message_steps: int | None = None  # Larger messages would make the buffer overshoot more.
    # If this is set, readers must ask before they sample, and may be this many sequences ahead.
    slack_samples: float | None = None
    has_samples: bool = True  # A reader that asked now would be allowed to.


class Contents(msgspec.Struct, frozen=True, kw_only=True):
    """What a reader must know of a buffer to draw from it."""

    blocks: int = 0  # In the buffer.
    arrived_rows: int = 0  # The arrival number that the next row gets.
    newest_steps: int = 0  # So many of the newest rows are also in the table `newest_blocks`.
    newest_blocks: int = 0  # The blocks in that table.
    # If this is set, the blocks are on disk, and the tables hold only draws that the server has
    # made from them. Each is given out once, with its probability as the item's priority. At any
    # time, at most so many have been made and not yet taken.
    draws_ahead: int | None = None


class ServerState(msgspec.Struct, frozen=True, kw_only=True):
    """What a server publishes about itself, and about one of its buffers and its writers."""

    version: int = VERSION
    run_id: str  # It lasts as long as the run folder.
    server_id: int  # It is new at each start.
    settings: dict[str, str]  # Config values that every role must share.
    # None until a server without an agent has had a message.
    block_format: BlockFormat | None = msgspec.field(name="blocks")
    longest_sequence: int  # The most steps that a reader may ask for in one sequence.
    max_episode_steps: int | None = None  # Episodes up to this long lie whole in one block.
    read_once: bool  # Whether the training table gives each block out only once.
    prioritized: bool
    capacity_steps: int
    table_steps: dict[str, int]  # The steps in each table that the server writes blocks to.
    table_bytes: dict[str, int]
    memory_bytes: int  # The resident memory of the server's process.
    total_steps: int  # All the steps that actors have sent, evicted ones included.
    durable_steps: int  # How many of those have been synced to the journal on disk.
    writers: dict[int, WriterState]  # By id: those that are present, and the last few that left.
    left_writers: int = 0  # How many writers have left over the whole run. It rises in steps.
    episode_events: int = 0  # How many events its episode log has had since it started.
    cohorts: tuple[Any, ...] = ()  # Always empty. Clients of release 0.1 need the key.
    stopping: bool  # Whether the server is shutting down.
    flow: Flow = Flow()
    contents: Contents | None = None  # A server of release 0.1 does not publish it.
    answers: Answers | None = None  # To clients' commands, which release 0.1 does not take.
    message_version: int = 1  # The latest format of messages that it reads.
    tuning: Tuning | None = None  # For its writers. A server of release 0.1 cannot be tuned.

    @property
    def live_writers(self) -> dict[int, WriterState]:
        """The writers that are alive, by id."""
        return {key: writer for key, writer in self.writers.items() if writer.alive}


def live_writers_of(servers: Iterable[ServerState]) -> dict[int, WriterState]:
    """Returns the live writers of all these servers, by id."""
    return {key: writer for server in servers for key, writer in server.live_writers.items()}


class Grant(msgspec.Struct, frozen=True):
    """The steps that the learner allows one actor, and that actor's place among the others."""

    number: int  # The order in which the actor joined this learner, from which it seeds itself.
    steps: int  # How many the actor may have taken since it started.
    rank: float = 0.0  # Its place among the live actors, from 0 to 1.


class LearnerState(msgspec.Struct, frozen=True, kw_only=True):
    """What the learner publishes: the grants that pace the actors, and the run's progress."""

    version: int = VERSION
    learner_id: int  # It is new at each start.
    beat: int  # It rises with each record, which shows that the learner is alive.
    status: Literal["running", "stopped", "done", "failed"]
    start: int  # How many learners ran on the run folder before this one.
    policy_version: int  # The policy that actors should act with.
    grants: dict[int, Grant]  # By the actor's id as a writer.
    env_steps: int
    max_steps: int
    updates: int
    stage: int  # The stage of the curriculum.
    mean_return: float | None  # The training curve's latest value, once it has one.
    stats: dict[str, float]  # Its own figures, for monitoring.


class PolicyHeader(msgspec.Struct, frozen=True, kw_only=True):
    """Identifies the serialized policy that is published beside it."""

    version: int = VERSION
    learner_id: int
    policy_version: int
