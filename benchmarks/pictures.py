"""Makes the manual's pictures of `sluice status` and `sluice plot`, from real runs.

python -m benchmarks.pictures
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from rich.console import Console

from sluice.status import report as status_report
from sluice.status import view
from sluice.status.reading import take_reading
from sluice_client.network.shards import Shards

from . import harness

_DOCS = Path(__file__).resolve().parent.parent / "docs"
_SETTLING_SECONDS = 20
_RATE_SECONDS = 10


def _report_on_dqn_and_stop_it(run_dir: str) -> dict[str, Any]:
    """Starts a DQN run, and stops it once it has given a status report."""
    command = [sys.executable, "-m", "sluice", "train", "--config=dqn_cartpole"]
    with subprocess.Popen([*command, f"--run_dir={run_dir}"], stderr=subprocess.PIPE) as train:
        assert train.stderr is not None
        address = re.search(r"address=(\S+)", train.stderr.readline().decode())
        assert address is not None
        time.sleep(_SETTLING_SECONDS)
        with Shards([address[1]]) as shards:
            before = take_reading(shards)
            time.sleep(_RATE_SECONDS)
            report = status_report.compare(before, take_reading(shards))
        train.terminate()
        train.stderr.read()
    return report


def main() -> None:
    """Writes docs/plot.png and docs/status.svg."""
    with tempfile.TemporaryDirectory() as folder:
        ppo = f"{folder}/ppo_cartpole"
        dqn = f"{folder}/dqn_cartpole"
        harness.sluice("train", "--config=ppo_cartpole", f"--run_dir={ppo}")
        report = _report_on_dqn_and_stop_it(dqn)
        harness.sluice("train", f"--run_dir={dqn}")  # So that the plot has a resume to mark.
        harness.sluice("plot", f"--run_dir={ppo},{dqn}", f"--output={_DOCS / 'plot.png'}")
    console = Console(record=True, width=80)
    console.print(view.render(report))
    picture = console.export_svg(title="sluice status --watch")
    # Without its web fonts, it shows in the reader's own and fetches nothing.
    (_DOCS / "status.svg").write_text(re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL))


if __name__ == "__main__":
    main()
