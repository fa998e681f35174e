"""The result of one of `sluice doctor`'s checks."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "warning", "fault"]
    detail: str
    fix: str | None = None
