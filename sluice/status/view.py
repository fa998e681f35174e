"""A status report, for a terminal. Names come from other processes, so they stay plain text."""

from typing import Any

from rich import filesize
from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

_MOST_ACTORS = 16


def render(report: dict[str, Any]) -> Group:
    parts: list[Any] = [_tables(report["tables"])]
    for shard in report["shards"]:
        if shard["state"] != "serving":
            parts.append(_text("The server at {address} is {state}.".format(**shard), "red"))
    if report["total_steps"] is not None:
        line = "{total_steps:,} steps received, {durable_steps:,} durable".format(**report)
        parts.append(_text(f"{line}, server memory {filesize.decimal(report['memory_bytes'])}"))
    if report["actors"]:
        parts += ["", _actors(report["actors"])]
    if (learner := report["learner"]) is not None:
        line = "{status}, {env_steps:,} of {max_steps:,} steps, {updates:,} updates".format(
            **learner
        )
        if learner["time"]:
            line += f" ({learner['updates_per_second']:,.0f}/s)"
            line += f", waits for data {learner['time']['waiting']:.0%}"
        if report["mean_return"] is not None:
            line += f", return {report['mean_return']:,.1f}"
        parts += ["", Text.assemble(("learner: ", "bold"), line)]
    if (found := report["bottleneck"]) is not None:
        parts.append(
            _text("bottleneck: {name} ({evidence}). {advice}".format(**found), "bold yellow")
        )
    return Group(*parts)


def _tables(tables: dict[str, dict[str, Any]]) -> Table:
    view = _table("table", "items", "steps", "fill", "memory", "inserts/s", "samples/s")
    for name, table in tables.items():
        view.add_row(
            _text(name),
            _number(table["items"]),
            _number(table["steps"]),
            _number(table["fill"], ".0%"),
            "-" if table["bytes"] is None else filesize.decimal(table["bytes"]),
            _number(table["inserts_per_second"]),
            _number(table["samples_per_second"]),
        )
    return view


def _actors(actors: list[dict[str, Any]]) -> Table:
    view = _table("actor", "envs", "steps/s", "pending", "flushing", "waiting", "lag", "seen")
    if len(actors) > _MOST_ACTORS:
        view.caption = f"The slowest {_MOST_ACTORS} of {len(actors)}; --json has all."
        actors = sorted(actors, key=lambda actor: actor["steps_per_second"] or 0)[:_MOST_ACTORS]
    for actor in actors:
        shares = actor["time"] or {}
        view.add_row(
            _text(actor["name"]),
            *(_number(actor[key]) for key in ("envs", "steps_per_second", "pending_items")),
            *(_number(shares.get(key), ".0%") for key in ("flush", "waiting")),
            _number(actor["policy_lag"]),
            f"{actor['last_seen_seconds']:.1f} s",
        )
    return view


def _table(first: str, *others: str) -> Table:
    columns = (Column(name, justify="right", no_wrap=True) for name in others)
    return Table(first, *columns, box=None, pad_edge=False)


def _number(value: float | None, form: str = ",.0f") -> str:
    return "-" if value is None else format(value, form)


def _text(text: str, style: str = "") -> Text:
    return Text("".join(char if char.isprintable() else "?" for char in text), style)
