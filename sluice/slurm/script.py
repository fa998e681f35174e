"""The batch script of a run. sbatch and the shell both read it, and each has its own quoting."""

import shlex
import sys
import unicodedata
from pathlib import Path

from sluice_client.errors import ConfigError
from sluice_core.config import loader
from sluice_core.config.schema import Config

LOG = "slurm.log"

Options = dict[str, str | None]


def render(config: Config, run_dir: Path, work_dir: Path, groups: dict[str, Options]) -> str:
    """One group is a job on one node. Several are the parts of a heterogeneous job."""
    folder, work = _word(str(run_dir), "--run_dir"), _word(str(work_dir), "The working folder")
    log: Options = {"output": _pattern(run_dir / LOG), "open-mode": "append"}
    parts = [
        "\n".join(_directive(*option) for option in ({"requeue": None} | log | options).items())
        for options in groups.values()
    ]
    # A line each, since sbatch would obey a #PBS at the start of a line even inside quotes.
    lines = [shlex.quote(line) for line in loader.to_yaml(config).rstrip("\n").split("\n")]
    program = "sluice train" if len(groups) == 1 else "sluice.slurm_job"
    python = _word(sys.executable, "Python's path")
    return "\n".join(
        [
            "#!/bin/sh",
            "\n#SBATCH hetjob\n".join(parts),
            "set -eu",
            f"cd {work}",
            f"run_dir={folder}",
            'config="$run_dir/slurm-$SLURM_JOB_ID.yaml"',
            " \\\n  ".join(["printf '%s\\n' >\"$config\"", *lines]),
            f'exec {python} -P -m {program} --config="$config" --run_dir="$run_dir"\n',
        ]
    )


def _one_line(text: str, what: str) -> str:
    if any(unicodedata.category(character) == "Cc" for character in text):
        raise ConfigError(
            f"{what} has a line break or another control character, which a batch script cannot "
            f"hold: {text!r}. Remove it."
        )
    return text


def _word(text: str, what: str) -> str:
    return shlex.quote(_one_line(text, what))


def _directive(name: str, value: str | None) -> str:
    if value is None:
        return f"#SBATCH --{name}"
    escaped = _one_line(value, f"sbatch's --{name}").replace("\\", "\\\\").replace('"', '\\"')
    return f'#SBATCH --{name}="{escaped}"'


def _pattern(path: Path) -> str:
    """Slurm fills in a file name's % signs, unless it has a backslash, which then escapes."""
    text = str(path)
    return text.replace("\\", "\\\\") if "\\" in text else text.replace("%", "%%")
