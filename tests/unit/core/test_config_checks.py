"""Combinations of keys: each refusal, and the nearest config that is still accepted."""

import pytest

from sluice_client.errors import ConfigError
from sluice_core.config import loader

CUSTOM = {"type": "custom", "factory": "agents:make"}
RATIO = {"type": "sample_to_insert_ratio", "samples_per_insert": 4, "error_buffer": 4}


def training(agent, **sections):
    agent = {"type": agent} if isinstance(agent, str) else agent
    return {"env": {"id": "A-v0"}, "agent": agent, **sections}


def table(rate_limiter, **keys):
    return {"replay": {"tables": {"t": {"max_size": 10, "rate_limiter": rate_limiter, **keys}}}}


def curriculum(**stage):
    return {"env": {"id": "A-v0", "randomize": {"curriculum": [{"parameters": {}, **stage}]}}}


def uniform(low, high):
    return {"g": {"type": "uniform", "low": low, "high": high}}


@pytest.mark.parametrize(
    ("refused", "accepted", "message"),
    [
        ({"agent": {"type": "sac"}}, training("sac"), "env.id is missing"),
        (
            {"replay": {"capacity_steps": 4, "sequence_length": 5}},
            {"replay": {"capacity_steps": 5, "sequence_length": 5}},
            "no sequence would fit",
        ),
        (
            {"replay": {"read_once": True, "save": True}},
            {"replay": {"read_once": True, "save": True, "tables": {"t": {"max_size": 1}}}},
            "would hand out used steps again",
        ),
        (
            {"replay": {"prioritized": True, "read_once": True}},
            {"replay": {"prioritized": True}},
            "replay.prioritized needs",
        ),
        (
            training(CUSTOM, replay={"prioritized": True}),
            training("dqn", replay={"prioritized": True}),
            "replay.prioritized needs",
        ),
        (
            training("ppo", replay={"feed_normalization_table": False}),
            training("ppo", replay={"feed_normalization_table": True, "read_once": True}),
            "feed_normalization_table must be true",
        ),
        (
            training("ppo", replay={"capacity_steps": 2047}),
            training("ppo", replay={"capacity_steps": 2048, "warmup_steps": 9999}),
            "could never hold a rollout",
        ),
        (
            training({"type": "sac", "n_step": 1001}, replay={"capacity_steps": 1000}),
            training({"type": "sac", "n_step": 1000}, replay={"capacity_steps": 1000}),
            "agent.n_step .* would wait for ever",
        ),
        (
            training("ppo", learner={"offline_updates": 1}),
            training("sac", learner={"offline_updates": 1}),
            "needs an off-policy agent",
        ),
        (
            training("sac", learner={"max_steps": 0}),
            training("sac", learner={"max_steps": 0, "offline_updates": 1}),
            "max_steps must be at least 1",
        ),
        (
            training(CUSTOM, learner={"mixed_precision": True}),
            training("sac", learner={"mixed_precision": True}),
            "does not reach a custom agent",
        ),
        (
            training("sac", replay={"tables": {"training_table": {"max_size": 1}}}),
            {"replay": {"tables": {"training_table": {"max_size": 1}}}},
            "Sluice's own tables need",
        ),
        (curriculum(), curriculum(at_return=0), "curriculum.0 would never begin"),
        (
            curriculum(at_progress=0, parameters=uniform(2, 1)),
            curriculum(at_progress=0, parameters=uniform(1, 1)),
            "curriculum.0.parameters.g runs from 2 down to 1",
        ),
        (table({"error_buffer": 4}), table({"min_size": 10}), "which ignores"),
        (table({"type": "queue"}), table({"type": "queue"}, max_times_sampled=1), "is queue"),
        (table({**RATIO, "error_buffer": None}), table(RATIO), "needs samples_per_insert and"),
        (table({**RATIO, "error_buffer": 3.9}), table(RATIO), "Raise it to 4 or more"),
        (
            table({**RATIO, "samples_per_insert": 0.5, "error_buffer": 0.9}),
            table({**RATIO, "samples_per_insert": 0.5, "error_buffer": 1}),
            "Raise it to 1 or more",
        ),
        (table(RATIO, max_times_sampled=3), table(RATIO, max_times_sampled=4), "never be met"),
    ],
)
def test_keys_that_cannot_work_together_are_refused(refused, accepted, message):
    loader.load(accepted)
    with pytest.raises(ConfigError, match=message):
        loader.load(refused)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"replay": {"save": True}}, r"\(replay.read_once, or ppo\)"),
        ({"replay": {"prioritized": True}}, "by sac, dqn or a SequenceStream"),
        ({"learner": {"offline_updates": 1}}, r"or use sac or dqn\.$"),
    ],
)
def test_a_refusal_names_the_algorithms_that_it_concerns(sections, message):
    with pytest.raises(ConfigError, match=message):
        loader.load(training("ppo", **sections))
