"""Lays out a status report for a terminal of 80 columns or more, with Rich."""

import re
from typing import Any

from rich import filesize
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from sluice_client.wire.tables import TRAINING_TABLE

_MOST_ACTORS = 16
_MOST_WEIGHTS = 8
_ACTOR_HEADINGS = ("envs", "steps/s", "interval", "pending", "flushing", "waiting", "lag", "seen")
_BEFORE_COMMAND = re.compile(r"(?<=:) (?=sluice )")
_PLACE_IN_NAME = re.compile(r"\(process (\d+) on (.+)\)$")


def render(report: dict[str, Any]) -> Group:
    """The report's tables, buffers, servers, roles and bottleneck, for a console to print."""
    named = {name: entry for name, entry in report["buffers"].items() if name != TRAINING_TABLE}
    tables = {name: entry for name, entry in report["tables"].items() if name not in named}
    parts: list[RenderableType] = [_replay_tables(tables)]
    if named:
        parts += ["", _named_buffers(named), ""]
    for shard in report["shards"]:
        if shard["state"] != "serving":
            parts.append(_plain(f"The server at {shard['address']} is {shard['state']}.", "red"))
    if report["total_steps"] is not None:
        parts.append(_server_line(report))
    if report["weights"]:
        parts.append(_weights_line(report["weights"]))
    if report["actors"]:
        parts += ["", _actors(report["actors"])]
    if report["learner"] is not None:
        parts += ["", *_learner_lines(report["learner"], report["mean_return"])]
    if report["bottleneck"] is not None:
        parts += _bottleneck_lines(report["bottleneck"])
    return Group(*parts)


def _bottleneck_lines(bottleneck: dict[str, str]) -> list[Text]:
    """A command at the end of the advice has a line to itself, from which it can be copied."""
    advice = _BEFORE_COMMAND.split(bottleneck["advice"])
    lines = ["bottleneck: {name} ({evidence}).".format(**bottleneck)]
    lines += [f"  {part}" for part in advice]
    return [_plain(line, "bold yellow") for line in lines]


def _replay_tables(tables: dict[str, dict[str, Any]]) -> Table:
    grid = _grid("table", "items", "steps", "fill", "size", "inserts/s", "samples/s")
    for name, table in tables.items():
        grid.add_row(
            _name_cell(name),
            _number(table["items"]),
            _number(table["steps"]),
            _number(table["fill"], ".0%"),
            "-" if table["bytes"] is None else filesize.decimal(table["bytes"]),
            _number(table["inserts_per_second"]),
            _number(table["samples_per_second"]),
        )
    return grid


def _named_buffers(buffers: dict[str, dict[str, Any]]) -> Table:
    grid = _grid("buffer", "steps", "fill", "size", "writers", "steps/s", "holds back")
    for name, buffer in buffers.items():
        held_sides = [side for side in ("writers", "readers") if buffer[f"{side}_held_by"]]
        grid.add_row(
            _name_cell(name),
            _number(buffer["steps"]),
            _number(buffer["steps"] / buffer["capacity_steps"], ".0%"),
            filesize.decimal(buffer["bytes"]),
            _number(buffer["writers"]),
            _number(buffer["steps_per_second"]),
            held_sides[0] if held_sides else "-",
        )
    return grid


def _weights_line(versions: dict[str, int]) -> Text:
    phrases = [f"{name} (version {version:,})" for name, version in versions.items()]
    if len(phrases) > _MOST_WEIGHTS:
        phrases[_MOST_WEIGHTS:] = [f"and {len(phrases) - _MOST_WEIGHTS:,} more"]
    return _plain(f"weights: {', '.join(phrases)}")


def _server_line(report: dict[str, Any]) -> Text:
    phrases = [f"{report['total_steps']:,} steps received"]
    if report["durable_steps"]:  # Without a journal it stays 0, which would look like a loss.
        phrases.append(f"{report['durable_steps']:,} durable")
    phrases.append(f"server memory {filesize.decimal(report['memory_bytes'])}")
    return _plain(", ".join(phrases))


def _actors(actors: list[dict[str, Any]]) -> Table:
    grid = _grid("actor", *_ACTOR_HEADINGS)
    grid.collapse_padding = True  # This leaves room for the names.
    if len(actors) > _MOST_ACTORS:
        grid.caption = f"The slowest {_MOST_ACTORS} of {len(actors)}; --json has all."
        actors = sorted(actors, key=lambda actor: actor["steps_per_second"] or 0)[:_MOST_ACTORS]
    for actor in actors:
        time_shares = actor["time"] or {}
        grid.add_row(
            _name_cell(_PLACE_IN_NAME.sub(r"\1@\2", actor["name"])),
            _number(actor["envs"]),
            _number(actor["steps_per_second"]),
            str(actor["flush_interval"] or "-"),
            _number(actor["pending_items"]),
            _number(time_shares.get("flush"), ".0%"),
            _number(time_shares.get("waiting"), ".0%"),
            _number(actor["policy_lag"]),
            f"{actor['last_seen_seconds']:.1f} s",
        )
    return grid


def _learner_lines(learner: dict[str, Any], mean_return: float | None) -> list[Text]:
    steps = "{status}, {env_steps:,} of {max_steps:,} steps".format(**learner)
    updates = f"  {learner['updates']:,} updates"
    if learner["time"]:
        updates += f" ({learner['updates_per_second']:,.0f}/s)"
        updates += f", waits for data {learner['time']['waiting']:.0%}"
    if mean_return is not None:
        updates += f", return {mean_return:,.1f}"
    return [Text.assemble(("learner: ", "bold"), steps), Text(updates)]


def _grid(name_heading: str, *number_headings: str) -> Table:
    columns = (Column(heading, justify="right", no_wrap=True) for heading in number_headings)
    return Table(name_heading, *columns, box=None, pad_edge=False)


def _name_cell(name: str) -> Text:
    """A name that is cut short where it does not fit, so that its row stays one line."""
    cell = _plain(name)
    cell.no_wrap = True
    cell.overflow = "ellipsis"
    return cell


def _number(value: float | None, format_spec: str = ",.0f") -> str:
    return "-" if value is None else format(value, format_spec)


def _plain(text: str, style: str = "") -> Text:
    """Text without markup or control characters, since names come from other processes."""
    return Text("".join(char if char.isprintable() else "?" for char in text), style)
