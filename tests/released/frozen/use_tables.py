"""Adds items to two plain tables with `FlushingObserver`, and prints their items as JSON.

python use_tables.py ADDRESS FIRST_NUMBER PRIORITY
"""

import json
import sys

import numpy as np
import reverb
from tf_agents.trajectories.trajectory import Trajectory

from sluice import FlushingObserver

TABLES = ["uniform", "ranked"]


def write(client, first_number, priority):
    with FlushingObserver(client, TABLES, 3, priority=priority, flush_interval=4) as observer:
        for index in range(8):
            number = first_number + index
            step = Trajectory(
                step_type=np.int32(index > 0),
                observation=np.float32([number, -number]),
                action=np.int64(number % 3),
                policy_info=(),
                next_step_type=np.int32(1),
                reward=np.float32(number / 4),
                discount=np.float32(1),
            )
            observer(step)


def read(client, table):
    items = {}
    for sample in client.sample(table, num_samples=1000, emit_timesteps=False):
        columns = [[column.dtype.name, column.tolist()] for column in sample.data]
        items[sample.info.key] = {"priority": sample.info.priority, "columns": columns}
    return sorted(items.values(), key=lambda item: item["columns"][1])


client = reverb.Client(sys.argv[1])
write(client, int(sys.argv[2]), float(sys.argv[3]))
print(json.dumps({table: read(client, table) for table in TABLES}))
