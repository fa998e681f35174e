"""Names what holds a run back, from where its actors and its learner spend their time."""

import shlex
import statistics
from collections.abc import Collection
from typing import Any, TypedDict

from sluice_client.wire.tables import TRAINING_TABLE

_FULL_INBOX = 0.5
_BUSY_LEARNER = 0.5  # The share of its time above which a learner counts as training.
# Advice on the flush interval multiplies it by this, and goes at least up to the default.
_INTERVAL_FACTOR = 4
_DEFAULT_INTERVAL = 100

_ACTOR_ACTIVITIES = ("environment", "policy", "flush")
# What to do when actors spend most of their time in an activity other than flushing.
_ACTOR_ADVICE = {
    "environment": "Raise --num_actors.",
    "policy": "Raise --set=actors.envs_per_actor, or --num_actors.",
}


class Bottleneck(TypedDict):
    """The part that limits a run's speed, what shows that, and what the user can do about it."""

    name: str
    evidence: str
    advice: str


def find(
    report: dict[str, Any], *, read_once: bool, agent_keys: Collection[str]
) -> Bottleneck | None:
    """The run's bottleneck, or None while the report has nothing to go by.

    A missing role comes first, then a buffer that holds its writers back, then a server that
    cannot keep up, and then whatever takes the largest share of the time.

    Args:
        report: A status report, of which the `learner`, `actors`, `buffers` and `shards` are read.
        read_once: Whether each step is read once, as by an on-policy agent.
        agent_keys: The keys that the run's algorithm has, so that advice names no others.
    """
    # The learner reads only this buffer, so the pace of other writers says nothing about it.
    actors = [actor for actor in report["actors"] if actor["buffer"] == TRAINING_TABLE]
    held_writers = _held_writers(report["buffers"])
    learner = report["learner"]
    if learner is not None:
        status = learner["status"]
        if status in ("silent", "stopped"):
            advice = "Start it again with `sluice learner`."
            return Bottleneck(name="learner", evidence=f"it is {status}", advice=advice)
        if status != "running":
            return held_writers
        if not actors and _needs_steps(learner):
            advice = "Start some with `sluice actors`."
            return Bottleneck(name="actors", evidence="none is alive", advice=advice)
    if held_writers is not None:
        return held_writers
    addresses = [shard["address"] for shard in report["shards"]]
    if any((shard["inbox_fill"] or 0) >= _FULL_INBOX for shard in report["shards"]):
        advice = f"Add a shard, or flush less often: {_tune_command(report['actors'], addresses)}"
        return Bottleneck(name="server", evidence="its inbox is filling up", advice=advice)
    return _by_time_shares(actors, learner, read_once, agent_keys, addresses)


def _tune_command(actors: list[dict[str, Any]], addresses: list[str]) -> str:
    """The command that gives a larger flush interval to the buffer whose actor has the smallest."""
    smallest = min(actors, key=_interval_in_calls, default=None)
    calls = 0 if smallest is None else _interval_in_calls(smallest)
    words = ["sluice", "tune", f"--server_address={','.join(addresses)}"]
    if smallest is not None and smallest["buffer"] != TRAINING_TABLE:
        words.append(f"--buffer={smallest['buffer']}")
    words.append(f"--flush_interval={max(_INTERVAL_FACTOR * calls, _DEFAULT_INTERVAL)}")
    return shlex.join(words)


def _interval_in_calls(actor: dict[str, Any]) -> int:
    """An actor's flush interval or, if that is auto or unknown, the calls in its latest flush."""
    interval = actor["flush_interval"]
    return interval if isinstance(interval, int) else int(actor["flush_calls"] or 0)


def _held_writers(buffers: dict[str, dict[str, Any]]) -> Bottleneck | None:
    """Names the setting of the first buffer that has writers, and takes no rows from them."""
    for name, buffer in buffers.items():
        cause = buffer["writers_held_by"]
        if cause is None or not buffer["writers"]:
            continue
        if cause == "queue":
            evidence = f"{name} is full, so its writers wait"
            advice = f"Read it faster, or raise replay.buffers.{name}.capacity_steps."
        else:
            evidence = f"the writers of {name} wait for its readers"
            advice = f"Read it faster, or lower replay.buffers.{name}.samples_per_insert."
        return Bottleneck(name=cause, evidence=evidence, advice=advice)
    return None


def _needs_steps(learner: dict[str, Any]) -> bool:
    """False for a learner that has all its steps, or is busy with those that replay holds."""
    is_training = (learner["time"] or {}).get("training", 0) > _BUSY_LEARNER
    return not is_training and learner["env_steps"] < learner["max_steps"]


def _by_time_shares(
    actors: list[dict[str, Any]],
    learner: dict[str, Any] | None,
    read_once: bool,
    agent_keys: Collection[str],
    addresses: list[str],
) -> Bottleneck | None:
    """Names the largest of three shares of the time: training, acting, and all waiting at once."""
    actor_shares = [actor["time"] for actor in actors if actor["time"]]
    if not actor_shares:
        return None
    mean_shares = {
        activity: statistics.fmean(shares.get(activity, 0) for shares in actor_shares)
        for activity in (*_ACTOR_ACTIVITIES, "waiting")
    }
    if learner is None:
        if mean_shares["waiting"]:
            advice = "Start one with `sluice learner`."
            return Bottleneck(name="learner", evidence="none is running", advice=advice)
        # The writers are users' own scripts, of which only the flushes are timed.
        mean_shares["environment"] = 1 - mean_shares["flush"]
        training = 0
    elif learner["time"] is None:
        return None
    else:
        training = learner["time"]["training"]
    if read_once:  # A rollout ends with its slowest actor, so the others' waiting is its work.
        acting = max(1 - shares.get("waiting", 0) for shares in actor_shares)
    else:
        acting = 1 - mean_shares["waiting"]
    idle = 1 - training - acting
    if training >= max(acting, idle):
        return _slow_learner(training, read_once, agent_keys)
    if idle > acting:
        return _slow_network(idle, actors, read_once)
    return _slow_actors(mean_shares, _tune_command(actors, addresses))


def _slow_learner(training: float, read_once: bool, agent_keys: Collection[str]) -> Bottleneck:
    if not read_once:
        advice = "Give it a GPU, raise --set=agent.steps_per_update, or lower agent.batch_size."
    elif "epochs" in agent_keys:
        advice = "Give it a GPU, or lower --set=agent.epochs."
    else:
        advice = "Give it a GPU, or have the agent train less on each rollout."
    evidence = f"it trains {training:.0%} of the time"
    return Bottleneck(name="learner", evidence=evidence, advice=advice)


def _slow_network(idle: float, actors: list[dict[str, Any]], read_once: bool) -> Bottleneck:
    round_trip_ms = 1000 * statistics.fmean(actor["round_trip_seconds"] or 0 for actor in actors)
    evidence = f"both sides wait {idle:.0%} of the time; round trip {round_trip_ms:.0f} ms"
    key = "agent.rollout_steps" if read_once else "agent.updates_per_publish"
    advice = f"Raise --set={key}, or move nearer to the server."
    return Bottleneck(name="network", evidence=evidence, advice=advice)


def _slow_actors(mean_shares: dict[str, float], tune_command: str) -> Bottleneck:
    activity = max(_ACTOR_ACTIVITIES, key=lambda name: mean_shares[name])
    evidence = f"actors spend {mean_shares[activity]:.0%} of their time there"
    advice = f"Flush less often: {tune_command}" if activity == "flush" else _ACTOR_ADVICE[activity]
    return Bottleneck(name=activity, evidence=evidence, advice=advice)
