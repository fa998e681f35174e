"""The manual of the two dataset commands."""

from sluice.commands import export_replay, import_replay
from sluice_core.processes.flags import Flags
from tests.support.processes import (
    ROOT,
)


def test_every_flag_is_documented():
    manual = (ROOT / "docs/datasets.md").read_text()
    for module in (export_replay, import_replay):
        flags = Flags()
        module.COMMAND.define(flags)
        assert [name for name in flags if f"`--{name}`" not in manual] == []
