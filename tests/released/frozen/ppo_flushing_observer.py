"""A TF-Agents script that keeps its tables and its reading, and changes only the observer."""

import reverb
import tensorflow as tf
from absl import app
from cartpole_ppo import BATCH_SIZE, FLUSH_INTERVAL, ITERATIONS, SEQUENCE_LENGTH, TABLES, Script

from sluice import FlushingObserver, ReplayServer


def read(client: reverb.Client, table: str, spec: object) -> tf.data.Dataset:
    """Every item of a table, with Reverb's own dataset."""
    return (
        reverb.TrajectoryDataset(
            client.server_address,
            table,
            dtypes=tf.nest.map_structure(lambda s: s.dtype, spec),
            shapes=tf.nest.map_structure(
                lambda s: tf.TensorShape([SEQUENCE_LENGTH, *s.shape]), spec
            ),
            max_in_flight_samples_per_worker=BATCH_SIZE,
            max_samples=client.server_info(60)[table].current_size,
        )
        .map(lambda sample: sample.data)
        .batch(BATCH_SIZE)
    )


def main(_: list[str]) -> None:
    script = Script()
    table = {"sampler": "uniform", "remover": "fifo", "max_size": 10_000, "max_times_sampled": 1}
    # A reverb.Server with the same tables would do, but it listens on every interface.
    with ReplayServer({"replay": {"tables": dict.fromkeys(TABLES, table)}}) as server:
        client = reverb.Client(server.address)
        # This was ReverbTrajectorySequenceObserver(client, TABLES, SEQUENCE_LENGTH).
        observer = FlushingObserver(
            client,
            TABLES,
            SEQUENCE_LENGTH,
            flush_interval=FLUSH_INTERVAL.value,
            cut_at_episode_end=False,
        )
        collector, spec = script.collector(observer), script.agent.collect_data_spec
        for _iteration in range(ITERATIONS.value):
            collector.run()
            observer.flush()
            script.learn(collector, *(read(client, table, spec) for table in TABLES))
        observer.close()


if __name__ == "__main__":
    app.run(main)
