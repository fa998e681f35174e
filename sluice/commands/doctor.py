"""`sluice doctor`, which checks this machine, a config and servers, and says how to fix faults."""

import json

from sluice.doctor.all_checks import examine_all
from sluice.doctor.finding import Finding
from sluice_client.errors import Interrupted, SluiceError
from sluice_core.processes import cli, config_flags
from sluice_core.processes.flags import Flags
from sluice_core.processes.stdout import reserve_stdout
from sluice_core.processes.stopping import StopRequest

_STATUS_WIDTH = 8
_CHECK_WIDTH = 13


def _define(flags: Flags) -> None:
    config_flags.add_config(flags)
    flags.add_server_addresses()
    flags.add_switch("json", "Print one JSON object.")


def _run(flags: Flags, stop: StopRequest) -> int:
    config = None
    if flags.config is not None or flags.set:
        config = config_flags.load_config(flags)
    addresses = flags.optional("server_address") or []
    results = reserve_stdout()
    findings = []
    for finding in examine_all(config, addresses, stop):
        if stop.is_set():
            raise Interrupted
        findings.append(finding)
        if not flags.json:
            print(_as_text(finding), file=results, flush=True)
    ok = all(finding.status != "fault" for finding in findings)
    if flags.json:
        report = {"ok": ok, "checks": [finding._asdict() for finding in findings]}
        print(json.dumps(report), file=results, flush=True)
    return 0 if ok else SluiceError.exit_code


def _as_text(finding: Finding) -> str:
    line = f"{finding.status:{_STATUS_WIDTH}}{finding.check:{_CHECK_WIDTH}}{finding.detail}"
    if not finding.fix:
        return line
    indent = " " * (_STATUS_WIDTH + _CHECK_WIDTH)
    return f"{line}\n{indent}Fix: {finding.fix}"


COMMAND = cli.Command(
    "Checks this machine, and a config and servers if given. Says how to fix each fault.",
    _define,
    _run,
    saves_at_stop=False,
)
