"""TF-Agents' PPO with `BlockObserver` and `SequenceStream`, the faster of Sluice's two ways.

Each step is sent to the server once, and the stream makes the overlapping sequences as it reads.

python examples/ppo_block_observer.py
"""

from absl import app
from cartpole_ppo import (
    BATCH_SIZE,
    FLUSH_INTERVAL,
    ITERATIONS,
    SEQUENCE_LENGTH,
    TABLES,
    CartPolePpo,
)

from sluice import BlockObserver, ReplayServer, SequenceStream


def main(_: list[str]) -> None:
    """Collects and trains in turn, with a replay server that it starts itself."""
    ppo = CartPolePpo()
    replay = {
        "sequence_length": SEQUENCE_LENGTH,
        "read_once": True,
        "feed_normalization_table": True,
    }
    with (
        ReplayServer({"replay": replay}) as server,
        BlockObserver(server.address, flush_interval=FLUSH_INTERVAL.value) as observer,
    ):
        training, normalization = (
            SequenceStream(
                server.address,
                table=table,
                sequence_length=SEQUENCE_LENGTH,
                batch_size=BATCH_SIZE,
                data_spec=ppo.agent.collect_data_spec,
            ).as_dataset(until_empty=True)
            for table in TABLES
        )
        collector = ppo.collector(observer)
        for _iteration in range(ITERATIONS.value):
            collector.run()
            observer.flush()
            ppo.learn(collector, training, normalization)


if __name__ == "__main__":
    app.run(main)
