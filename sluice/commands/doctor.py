"""`sluice doctor`."""

import json
from collections.abc import Iterator

from sluice.doctor import dependencies, memory, server, system, tensorflow_import
from sluice.doctor.finding import Finding
from sluice_client.errors import ConfigError, Interrupted, SluiceError
from sluice_core.config.schema import Config
from sluice_core.envs.task import describe
from sluice_core.processes import cli
from sluice_core.processes.stopping import StopRequest


def _define(flags: cli.Flags) -> None:
    flags.add_config()
    flags.add_servers()
    flags.add_switch("json", "Print one JSON object.")


def _run(flags: cli.Flags, stop: StopRequest) -> int:
    config = flags.load_config() if flags.config is not None or flags["set"].value else None
    addresses = [] if flags.server_address is None else flags.address().split(",")
    output = cli.reserve_stdout()
    findings = []
    for finding in _examine(config, addresses, stop):
        if stop.is_set():
            raise Interrupted
        findings.append(finding)
        if not flags.json:
            line = f"{finding.status:8}{finding.check:13}{finding.detail}"
            print(line + (f"\n{'':21}Fix: {finding.fix}" if finding.fix else ""), file=output)
            output.flush()
    ok = all(finding.status != "fault" for finding in findings)
    if flags.json:
        report = {"ok": ok, "checks": [finding._asdict() for finding in findings]}
        print(json.dumps(report), file=output, flush=True)
    return 0 if ok else SluiceError.exit_code


def _examine(config: Config | None, addresses: list[str], stop: StopRequest) -> Iterator[Finding]:
    yield system.examine()
    yield dependencies.examine()
    yield from tensorflow_import.examine(config.learner.device if config else "auto", stop)
    task = None
    if config is not None and config.agent is not None:
        try:
            task = describe(config)
            yield Finding("environment", "ok", f"{task.env.id} suits {task.agent.type}.")
        except ConfigError as error:
            yield Finding("environment", "fault", str(error), "Correct that in the config.")
    yield memory.examine(task)
    for address in addresses:
        yield server.examine(address, task)


COMMAND = cli.Command(
    "Checks this machine, and a config and servers if given. Says how to fix each fault.",
    _define,
    _run,
)
