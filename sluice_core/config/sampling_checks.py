"""Refuses `replay.hindsight` and `replay.demonstrations` where the other keys rule them out."""

from sluice_core.validation import bad_keys, check_not_larger

from .schema import Config, DemonstrationsConfig


def check(config: Config) -> None:
    """Raises `BadKey` for the first key that either of the two sections cannot work with."""
    if config.replay.hindsight is not None:
        _check_agent(config, "replay.hindsight", instead="give a Reader a Hindsight")
        _check_hindsight(config)
    if config.replay.demonstrations is not None:
        _check_agent(config, "replay.demonstrations", instead="give a Reader shares of buffers")
        _check_demonstrations(config, config.replay.demonstrations)


def _check_agent(config: Config, key: str, instead: str) -> None:
    agent = config.agent
    if agent is None or agent.is_user_defined:
        raise bad_keys(
            f"{key} is for Sluice's built-in off-policy agents. Remove it. In a learner of your "
            f"own, {instead}.",
            key,
        )
    if config.rollout_steps is not None:
        raise bad_keys(
            f"{key} needs an off-policy agent, but {agent.type} learns only from what its latest "
            "policy did. Remove it, or change agent.type.",
            key,
        )


def _check_hindsight(config: Config) -> None:
    if config.env is not None and config.env.action_repeat > 1:
        raise bad_keys(
            "replay.hindsight cannot work with env.action_repeat, as replay lacks the goals that "
            "the steps in between achieved, and cannot sum their rewards. Remove one of the two.",
            "env.action_repeat",
            "replay.hindsight",
        )


def _check_demonstrations(config: Config, demonstrations: DemonstrationsConfig) -> None:
    name = demonstrations.buffer
    key = f"replay.buffers.{name}"
    buffer = config.replay.buffers.get(name)
    if buffer is None:
        known = ", ".join(config.replay.buffers) or "none"
        raise bad_keys(
            f"replay.demonstrations.buffer is {name}, but replay.buffers has {known}. Name one of "
            "those, or add one with --set replay.buffers.NAME={}.",
            "replay.demonstrations.buffer",
        )
    conflicts = {
        "queue": buffer.queue,
        "read_once": buffer.read_once,
        "samples_per_insert": buffer.samples_per_insert is not None,
    }
    for setting, is_set in conflicts.items():
        if is_set:
            raise bad_keys(
                f"{key}.{setting} limits how often a step is read, but demonstrations are sampled "
                "for a whole run. Remove it.",
                f"{key}.{setting}",
            )
    if buffer.prioritized and not config.replay.prioritized:
        raise bad_keys(
            f"{key}.prioritized is set, but demonstrations have priorities only if "
            "replay.prioritized is. Set that too, or remove this.",
            f"{key}.prioritized",
        )
    check_not_larger(
        ("agent.n_step", config.replay_needs.n_step),
        (f"{key}.capacity_steps", buffer.capacity_steps),
        consequence="no transition would fit",
    )
