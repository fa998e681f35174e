"""Names what holds a run back, from where its roles spend their time."""

import statistics
from typing import Any

_FULL_INBOX = 0.5


def find(report: dict[str, Any], *, read_once: bool) -> dict[str, str] | None:
    """Its `name`, the `evidence` and the `advice`. None while there is nothing to go by."""
    actors, learner = report["actors"], report["learner"]
    if learner is not None and learner["status"] in ("silent", "stopped"):
        return _named(
            "learner", f"it is {learner['status']}", "Start it again with `sluice learner`."
        )
    if learner is not None and learner["status"] != "running":
        return None
    is_training = learner is not None and (learner["time"] or {}).get("training", 0) > 0.5
    if learner and not actors and not is_training and learner["env_steps"] < learner["max_steps"]:
        return _named("actors", "none is alive", "Start some with `sluice actors`.")
    if any((shard["inbox_fill"] or 0) >= _FULL_INBOX for shard in report["shards"]):
        advice = "Raise --flush_interval, or add a shard to --server_address."
        return _named("server", "its inbox is filling up", advice)
    if not (times := [actor["time"] for actor in actors if actor["time"]]):
        return None
    mean = {
        name: statistics.fmean(t.get(name, 0) for t in times)
        for name in ("environment", "policy", "flush", "waiting")
    }
    if learner is None and mean["waiting"]:
        return _named("learner", "none is running", "Start one with `sluice learner`.")
    if learner is None:  # Users' own scripts, of which only the flushes are known.
        mean["environment"] = 1 - mean["flush"]
    elif learner["time"] is None:
        return None
    training = 0 if learner is None else learner["time"]["training"]
    # A rollout ends with its slowest actor, so the others' waiting is that one's work.
    acting = max(1 - t.get("waiting", 0) for t in times) if read_once else 1 - mean["waiting"]
    idle = 1 - training - acting
    if training >= max(acting, idle):
        lower = "PPO's --set=agent.epochs" if read_once else "--set=agent.batch_size"
        advice = f"Give it a GPU, or lower {lower}"
        advice += "." if read_once else ", or raise --set=agent.steps_per_update."
        return _named("learner", f"it trains {training:.0%} of the time", advice)
    trip = 1000 * statistics.fmean(actor["round_trip_seconds"] or 0 for actor in actors)
    if idle > acting:
        key = "agent.rollout_steps" if read_once else "agent.updates_per_publish"
        evidence = f"all wait for each other {idle:.0%} of the time, at {trip:.0f} ms a round trip"
        return _named("network", evidence, f"Raise --set={key}, or move nearer to the server.")
    name = max(("environment", "policy", "flush"), key=mean.__getitem__)
    cures = {
        "environment": "Raise --num_actors.",
        "policy": "Raise --set=actors.envs_per_actor, or --num_actors.",
        "flush": "Raise --flush_interval, or set it to auto.",
    }
    return _named(name, f"actors spend {mean[name]:.0%} of their time there", cures[name])


def _named(name: str, evidence: str, advice: str) -> dict[str, str]:
    return {"name": name, "evidence": evidence, "advice": advice}
