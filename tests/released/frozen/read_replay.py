"""Serves a run's replay, and prints as JSON what a stream gets from it.

python read_replay.py RUN_DIR
"""

import hashlib
import json
import sys

from sluice import ReplayServer, SequenceStream

FIELDS = ("step_type", "next_step_type", "observation", "action", "reward", "discount")
BATCHES = 100  # Enough to draw each of a few hundred steps, even those of low priority.


def main(run_dir):
    weights = {}
    with (
        ReplayServer(f"{run_dir}/resolved_config.yaml", run_dir=run_dir) as server,
        SequenceStream(server, sequence_length=2, batch_size=256) as stream,
    ):
        batches = stream.as_numpy()
        for _ in range(BATCHES):
            batch = next(batches)
            for index in range(256):
                content = b"".join(batch[field][index].tobytes() for field in FIELDS)
                name = hashlib.sha256(content).hexdigest()[:12]
                weights[name] = float(batch["weight"][index]) if "weight" in batch else 1.0
    names = sorted(weights)
    report = {"sequences": len(names), "digest": hashlib.sha256("".join(names).encode()).hexdigest()}
    if "weight" in batch:
        report["weights"] = [weights[name] for name in names]
    print(json.dumps(report))


main(sys.argv[1])
