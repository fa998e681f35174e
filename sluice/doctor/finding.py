"""The result of one of `sluice doctor`'s checks."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """What one check found. The field names are the keys of `sluice doctor --json`.

    Attributes:
        check: What was checked, such as "gpu".
        status: Only a fault makes the command fail.
        detail: What was found, as a sentence.
        fix: What the user should do, unless the status is "ok".
    """

    check: str
    status: Literal["ok", "warning", "fault"]
    detail: str
    fix: str | None = None
