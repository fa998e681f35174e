"""TF-Agents' PPO with `FlushingObserver`, the smallest change to a script that uses Reverb.

The tables and the reading are Reverb's own, and only the observer is Sluice's.

python examples/ppo_flushing_observer.py
"""

import reverb
import tensorflow as tf
from absl import app
from cartpole_ppo import (
    BATCH_SIZE,
    FLUSH_INTERVAL,
    ITERATIONS,
    SEQUENCE_LENGTH,
    TABLES,
    CartPolePpo,
)

from sluice import FlushingObserver, ReplayServer


def read_table(client: reverb.Client, table: str, step_spec: object) -> tf.data.Dataset:
    """Every sequence that a table holds, in batches, through Reverb's own dataset."""
    dtypes = tf.nest.map_structure(lambda spec: spec.dtype, step_spec)
    shapes = tf.nest.map_structure(
        lambda spec: tf.TensorShape([SEQUENCE_LENGTH, *spec.shape]), step_spec
    )
    samples = reverb.TrajectoryDataset(
        client.server_address,
        table,
        dtypes=dtypes,
        shapes=shapes,
        max_in_flight_samples_per_worker=BATCH_SIZE,
        max_samples=client.server_info(timeout=60)[table].current_size,
    )
    return samples.map(lambda sample: sample.data).batch(BATCH_SIZE)


def main(_: list[str]) -> None:
    """Collects and trains in turn, with a replay server that it starts itself."""
    ppo = CartPolePpo()
    table = {"sampler": "uniform", "remover": "fifo", "max_size": 10_000, "max_times_sampled": 1}
    # A reverb.Server with the same tables would do, but it listens on every interface.
    with ReplayServer({"replay": {"tables": dict.fromkeys(TABLES, table)}}) as server:
        client = reverb.Client(server.address)
        # In place of ReverbTrajectorySequenceObserver(client, TABLES, SEQUENCE_LENGTH).
        observer = FlushingObserver(
            client,
            TABLES,
            SEQUENCE_LENGTH,
            flush_interval=FLUSH_INTERVAL.value,
            cut_at_episode_end=False,
        )
        collector = ppo.collector(observer)
        spec = ppo.agent.collect_data_spec
        for _iteration in range(ITERATIONS.value):
            collector.run()
            observer.flush()
            training, normalization = (read_table(client, name, spec) for name in TABLES)
            ppo.learn(collector, training, normalization)
        observer.close()


if __name__ == "__main__":
    app.run(main)
