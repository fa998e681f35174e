"""Pictures of the live view and of a plot, from real runs: `python -m benchmarks.pictures`."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rich.console import Console

from sluice.status import report as status_report
from sluice.status import view
from sluice.status.reading import take_reading
from sluice_client.network.shards import Shards

from . import harness

_DOCS = Path(__file__).resolve().parent.parent / "docs"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        ppo, dqn = f"{folder}/ppo_cartpole", f"{folder}/dqn_cartpole"
        harness.sluice("train", "--config=ppo_cartpole", f"--run_dir={ppo}")
        command = [sys.executable, "-m", "sluice", "train", "--config=dqn_cartpole"]
        with subprocess.Popen([*command, f"--run_dir={dqn}"], stderr=subprocess.PIPE) as train:
            address = re.search(r"address=(\S+)", train.stderr.readline().decode())[1]
            time.sleep(20)
            with Shards([address]) as shards:
                before = take_reading(shards)
                time.sleep(10)
                report = status_report.compare(before, take_reading(shards))
            train.terminate()
            train.stderr.read()
        harness.sluice("train", f"--run_dir={dqn}")
        harness.sluice("plot", f"--run_dir={ppo},{dqn}", f"--output={_DOCS / 'plot.png'}")
    console = Console(record=True, width=92)
    console.print(view.render(report))
    picture = console.export_svg(title="sluice status --watch")
    # Without its web fonts, it shows in the reader's own and fetches nothing.
    (_DOCS / "status.svg").write_text(re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL))


if __name__ == "__main__":
    main()
