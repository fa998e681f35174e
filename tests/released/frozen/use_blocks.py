"""Writes numbered steps to a prioritized table, reads them, and raises one block's priority.

python use_blocks.py ADDRESS
"""

import collections
import json
import sys
import time

import numpy as np

from sluice import BlockObserver, SequenceStream

Step = collections.namedtuple("Step", "step_type observation reward")

address = sys.argv[1]
with BlockObserver(address, flush_interval="auto") as observer:
    for number in range(64):
        observer(Step(np.int32(number > 0), np.int64(number), np.float32(number / 2)))
    observer.flush()

with SequenceStream(address, sequence_length=2, batch_size=256, seed=0) as stream:
    batches = stream.as_numpy()
    sequences = set()
    weights_before = set()
    for _ in range(20):
        batch = next(batches)
        rows = np.hstack([batch["observation"], batch["reward"]])
        sequences.update(map(tuple, rows.tolist()))
        weights_before.update(batch["weight"].tolist())

    key = batch["key"][0]
    stream.update_priorities([key], [4.0])
    deadline = time.monotonic() + 30
    ratio = 1.0
    while ratio < 3.99 and time.monotonic() < deadline:
        batch = next(batches)
        raised = batch["key"] == key
        if raised.any() and not raised.all():
            ratio = float(batch["weight"][~raised].max() / batch["weight"][raised].min())

report = {"sequences": sorted(sequences), "weights_before": list(weights_before), "ratio": ratio}
print(json.dumps(report))
