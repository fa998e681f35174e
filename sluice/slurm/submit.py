"""Hands a batch script to sbatch."""

import subprocess
from collections.abc import Mapping

from sluice_client.errors import ConfigError, SluiceError

_TIMEOUT_SECONDS = 60.0


def submit(script: str, environment: Mapping[str, str]) -> str:
    """Submits a batch script, and returns the job's id. Blocks for up to a minute.

    `environment` is that of sbatch, which the job inherits.

    Raises `ConfigError` if sbatch is missing or refuses the job, and `SluiceError` if it does not
    answer in time.
    """
    try:
        sbatch = subprocess.run(
            ["sbatch", "--parsable"],
            input=script,
            env=environment,
            stdout=subprocess.PIPE,
            text=True,
            errors="surrogateescape",
            timeout=_TIMEOUT_SECONDS,
        )
    except FileNotFoundError:
        raise ConfigError(
            "sbatch is not on PATH. Run this on a login node, or see the script with --dry_run."
        ) from None
    except subprocess.TimeoutExpired:
        raise SluiceError(
            f"sbatch did not answer in {_TIMEOUT_SECONDS:g} s. "
            "See in squeue whether the job is there before submitting it again."
        ) from None
    if sbatch.returncode != 0:
        raise ConfigError(
            "sbatch refused the job, for the reason above. --dry_run shows what was asked for."
        )
    last_line = sbatch.stdout.strip().split("\n")[-1]
    job_id, _, _cluster = last_line.partition(";")
    return job_id
