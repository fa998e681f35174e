"""Writes the batch script of a run. sbatch and the shell both read it, and each has its quoting."""

import shlex
import sys
import unicodedata
from pathlib import Path

from sluice_client.errors import ConfigError
from sluice_core.config import loader
from sluice_core.config.schema import Config

from .options import Options

LOG = "slurm.log"


def render(config: Config, run_dir: Path, work_dir: Path, parts: dict[str, Options]) -> str:
    """Returns a batch script that holds the whole config, and runs it from `work_dir`.

    `parts` has the sbatch options by role. One part is a job on one node, and several are a
    heterogeneous job. Raises `ConfigError` if a path or an option has a control character.
    """
    quoted_run_dir = _shell_word(str(run_dir), "--run_dir")
    quoted_work_dir = _shell_word(str(work_dir), "The working folder")
    directives = [_directives(options, run_dir / LOG) for options in parts.values()]
    python = _shell_word(sys.executable, "Python's path")
    job_kind = "train" if len(parts) == 1 else f"--roles={','.join(parts)}"
    lines = [
        "#!/bin/sh",
        "\n#SBATCH hetjob\n".join(directives),
        "set -eu",
        f"cd {quoted_work_dir}",
        f"run_dir={quoted_run_dir}",
        'config="$run_dir/slurm-$SLURM_JOB_ID.yaml"',
        _command_that_writes(config),
        f'exec {python} -P -m sluice.slurm_job {job_kind} --config="$config" --run_dir="$run_dir"',
    ]
    return "\n".join(lines) + "\n"


def _directives(options: Options, log: Path) -> str:
    """Returns the #SBATCH lines of one part of the job."""
    defaults: Options = {"requeue": None, "output": _literal_pattern(log), "open-mode": "append"}
    lines = [_directive(name, value) for name, value in (defaults | options).items()]
    return "\n".join(lines)


def _directive(name: str, value: str | None) -> str:
    if value is None:
        return f"#SBATCH --{name}"
    _check_one_line(value, f"sbatch's --{name}")
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return f'#SBATCH --{name}="{escaped}"'


def _literal_pattern(path: Path) -> str:
    """Returns the file name pattern that stands for exactly this path.

    Slurm fills in a pattern's % signs, unless it has a backslash, which then escapes.
    """
    text = str(path)
    if "\\" in text:
        return text.replace("\\", "\\\\")
    return text.replace("%", "%%")


def _command_that_writes(config: Config) -> str:
    """Returns the shell command that writes the config to the file `$config`.

    Each line of YAML is an indented word of its own, since sbatch would obey a #PBS at the start
    of a line even inside quotes.
    """
    yaml_lines = loader.to_yaml(config).rstrip("\n").split("\n")
    words = [shlex.quote(line) for line in yaml_lines]
    return " \\\n  ".join(["printf '%s\\n' >\"$config\"", *words])


def _shell_word(text: str, what: str) -> str:
    _check_one_line(text, what)
    return shlex.quote(text)


def _check_one_line(text: str, what: str) -> None:
    if any(unicodedata.category(character) == "Cc" for character in text):
        raise ConfigError(
            f"{what} has a line break or another control character, which a batch script cannot "
            f"hold: {text!r}. Remove it."
        )
