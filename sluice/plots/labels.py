"""The names that runs, and groups of runs, have in a plot's legend."""

import os
import textwrap
from collections.abc import Sequence
from pathlib import Path

from sluice_core.config.settings import Settings

from .grouping import Group

_MOST_TELLING_KEYS = ("env.id", "agent.type")
_LONGEST_SETTING = 60


def group_labels(groups: Sequence[Group]) -> list[str]:
    """Returns a name for each group, such as `ppo (3 seeds)`.

    Groups that share a folder are told apart by their settings, as in `sweep: agent.gamma=0.9`.
    """
    folders = list(dict.fromkeys(group.folder for group in groups))
    folder_labels = dict(zip(folders, run_labels(folders), strict=True))
    labels = []
    for group in groups:
        label = folder_labels[group.folder]
        neighbours = [other.runs[0].settings for other in groups if other.folder == group.folder]
        ours = group.runs[0].settings
        differences = [_setting(ours, key) for key in _telling_keys(neighbours) if key in ours]
        if differences:
            label += f": {', '.join(differences)}"
        labels.append(label + _size(group))
    return labels


def run_labels(run_dirs: Sequence[Path]) -> list[str]:
    """Returns the shortest ends of the paths that tell the runs apart. The paths must differ."""
    depth = 1
    while len({path.parts[-depth:] for path in run_dirs}) < len(run_dirs):
        depth += 1
    ends = [Path(*path.parts[-depth:]) for path in run_dirs]
    # A folder's name need not be valid UTF-8, but a label must be.
    return [os.fsencode(end).decode(errors="backslashreplace") for end in ends]


def _telling_keys(configs: Sequence[Settings]) -> list[str]:
    """Keys whose values tell the configs apart, with none that adds nothing to those before it."""
    chosen: list[str] = []
    distinct_count = 1
    all_keys = dict.fromkeys([*_MOST_TELLING_KEYS, *(key for config in configs for key in config)])
    for key in all_keys:
        distinct = {tuple(config.get(name) for name in [*chosen, key]) for config in configs}
        if len(distinct) > distinct_count:
            chosen.append(key)
            distinct_count = len(distinct)
    return chosen


def _setting(config: Settings, key: str) -> str:
    value = config[key].replace('"', "")
    return f"{key}={textwrap.shorten(value, _LONGEST_SETTING, placeholder='…')}"


def _size(group: Group) -> str:
    count = len(group.runs)
    if count == 1:
        run = group.runs[0]
        return "" if run.folder == group.folder else f" ({run_labels([run.folder])[0]})"
    has_each_seed_once = len({run.seed for run in group.runs}) == count
    return f" ({count} {'seeds' if has_each_seed_once else 'runs'})"
