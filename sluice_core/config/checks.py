"""Refuses configs whose values are each valid, but cannot work together."""

from sluice_client.wire.tables import (
    CONTROL_TABLES,
    INBOX,
    NORMALIZATION_TABLE,
    TRAINING_TABLE,
    WEIGHTS_TABLES,
)
from sluice_core.algorithms.registry import agent_types
from sluice_core.replay_spec import TableConfig
from sluice_core.validation import bad_keys, check_not_larger

from . import buffer_checks, sampling_checks, storage_checks
from .env import Gaussian, Parameter, RandomizeConfig, Ranges, Uniform
from .schema import VERSION, Config


def check(config: Config) -> None:
    """Raises `BadKey` for the first combination of keys that cannot work."""
    if config.version != VERSION:
        raise bad_keys(
            f"version is {config.version}, and this release reads {VERSION}. Upgrade Sluice.",
            "version",
        )
    if config.agent is not None and config.env is None:
        raise bad_keys("env.id is missing, and the agent needs an environment. Add it.", "agent")
    _check_replay(config)
    _check_agent(config)
    if config.env is not None:
        _check_randomize(config.env.randomize)
    _check_tables(config)
    buffer_checks.check(config.replay)
    storage_checks.check(config)
    sampling_checks.check(config)


def _check_tables(config: Config) -> None:
    reserved = ["", INBOX, *CONTROL_TABLES, *WEIGHTS_TABLES]
    if config.agent is not None:
        reserved += [TRAINING_TABLE, NORMALIZATION_TABLE]
    for name, table in config.replay.tables.items():
        key = f"replay.tables.{name}"
        if name in reserved:
            raise bad_keys(f"{key} has a name that Sluice's own tables need. Rename it.", key)
        _check_rate_limiter(key, table)


def _check_replay(config: Config) -> None:
    replay = config.replay
    check_not_larger(
        ("replay.sequence_length", replay.sequence_length),
        ("replay.capacity_steps", replay.capacity_steps),
        consequence="no sequence would fit",
    )
    if replay.save and config.read_once and not (replay.tables or replay.buffers):
        on_policy = " or ".join(agent_types(lambda needs: needs.rollout_steps is not None))
        raise bad_keys(
            f"replay.save is true, but each block is read once (replay.read_once, or {on_policy}), "
            "so a restore would hand out used steps again. Remove replay.save.",
            "replay.save",
        )
    can_prioritize = config.agent is None or config.replay_needs.can_prioritize
    if replay.prioritized and (config.read_once or not can_prioritize):
        prioritizing = ", ".join(agent_types(lambda needs: needs.can_prioritize))
        raise bad_keys(
            f"replay.prioritized needs a table that is sampled many times, by {prioritizing} or a "
            "SequenceStream of your own. Remove it.",
            "replay.prioritized",
        )
    if config.agent is None:
        return
    decided_by_agent = {
        "read_once": config.rollout_steps is not None,
        "feed_normalization_table": config.feeds_normalization_table,
    }
    for name, value in decided_by_agent.items():
        if getattr(replay, name) not in (None, value):
            raise bad_keys(
                f"replay.{name} must be {str(value).lower()} for this agent (agent.type is "
                f"{config.agent.type}). Remove the key, and it follows the agent.",
                f"replay.{name}",
            )


def _check_agent(config: Config) -> None:
    agent = config.agent
    if agent is None:
        return
    capacity = ("replay.capacity_steps", config.replay.capacity_steps)
    if config.rollout_steps is not None:
        rollout = ("agent.rollout_steps", config.rollout_steps)
        check_not_larger(rollout, capacity, consequence="the table could never hold a rollout")
        if config.learner.offline_updates:
            off_policy = " or ".join(agent_types(lambda needs: needs.rollout_steps is None))
            raise bad_keys(
                "learner.offline_updates needs an off-policy agent. "
                f"Remove it, or use {off_policy}.",
                "learner.offline_updates",
            )
    else:
        steps_needed_to_start = [
            ("replay.warmup_steps", config.replay.warmup_steps),
            ("agent.batch_size", agent.batch_size),
            ("agent.n_step", config.replay_needs.n_step),
        ]
        for setting in steps_needed_to_start:
            check_not_larger(setting, capacity, consequence="the learner would wait for ever")
    if not config.learner.max_steps and not config.learner.offline_updates:
        raise bad_keys(
            "learner.max_steps must be at least 1, unless learner.offline_updates is set.",
            "learner.max_steps",
        )
    if config.learner.mixed_precision and not agent.can_use_mixed_precision:
        raise bad_keys(
            f"learner.mixed_precision does not reach a {agent.type} agent. "
            "Set its layers' dtype instead.",
            "learner.mixed_precision",
        )
    agent.check_keys()


def _check_randomize(randomize: RandomizeConfig) -> None:
    sections = {"env.randomize": randomize.parameters}
    for number, stage in enumerate(randomize.curriculum):
        key = f"env.randomize.curriculum.{number}"
        sections[key] = stage.parameters
        if stage.at_progress is None and stage.at_return is None:
            raise bad_keys(f"{key} would never begin. Give it at_progress or at_return.", key)
    for section, parameters in sections.items():
        for name, parameter in parameters.items():
            _check_parameter(f"{section}.parameters.{name}", parameter)


def _check_parameter(key: str, parameter: Parameter) -> None:
    ranges: tuple[tuple, ...] = ()
    if isinstance(parameter, Uniform | Gaussian) and None not in (parameter.low, parameter.high):
        ranges = ((parameter.low, parameter.high),)
    if isinstance(parameter, Ranges):
        ranges = parameter.ranges
        if not ranges or any(len(pair) != 2 for pair in ranges):
            raise bad_keys(f"{key}.ranges must be pairs, such as [[1, 2], [5, 6]].", key)
    for low, high in ranges:
        if low > high:
            raise bad_keys(f"{key} runs from {low:g} down to {high:g}. Swap the two.", key)


def _check_rate_limiter(key: str, table: TableConfig) -> None:
    """Refuses a limiter that would block for ever or ignore a key. `key` is the table's."""
    limiter = table.rate_limiter
    limiter_key = f"{key}.rate_limiter"
    check_not_larger(
        (f"{limiter_key}.min_size", limiter.min_size),
        (f"{key}.max_size", table.max_size),
        consequence="sampling would wait for ever",
    )
    ratio = limiter.samples_per_insert
    buffer = limiter.error_buffer
    if limiter.type != "sample_to_insert_ratio":
        if ratio is not None or buffer is not None:
            raise bad_keys(
                f"{limiter_key}.type is {limiter.type}, which ignores samples_per_insert and "
                "error_buffer. Remove them, or set the type to sample_to_insert_ratio.",
                limiter_key,
            )
        if limiter.type == "queue" and (table.max_times_sampled != 1 or limiter.min_size != 1):
            raise bad_keys(
                f"{limiter_key}.type is queue, which gives each item out once, as it comes. "
                f"Set {key}.max_times_sampled to 1, and leave min_size at 1.",
                limiter_key,
            )
    elif ratio is None or buffer is None:
        raise bad_keys(
            f"{limiter_key} needs samples_per_insert and error_buffer. Add them.", limiter_key
        )
    elif buffer < max(1.0, ratio):
        raise bad_keys(
            f"{limiter_key}.error_buffer ({buffer:g}) would block both writers and readers. "
            f"Raise it to {max(1.0, ratio):g} or more.",
            f"{limiter_key}.error_buffer",
        )
    elif 0 < table.max_times_sampled < ratio:
        raise bad_keys(
            f"{limiter_key}.samples_per_insert ({ratio:g}) is larger than {key}.max_times_sampled "
            f"({table.max_times_sampled}), so it can never be met. Lower the first or raise the "
            "second.",
            f"{limiter_key}.samples_per_insert",
        )
