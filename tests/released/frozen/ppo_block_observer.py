"""The same script on the fast path: each step is sent once, and the stream cuts the sequences."""

from absl import app
from cartpole_ppo import BATCH_SIZE, FLUSH_INTERVAL, ITERATIONS, SEQUENCE_LENGTH, TABLES, Script

from sluice import BlockObserver, ReplayServer, SequenceStream


def main(_: list[str]) -> None:
    script = Script()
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
                data_spec=script.agent.collect_data_spec,
            ).as_dataset(until_empty=True)
            for table in TABLES
        )
        collector = script.collector(observer)
        for _iteration in range(ITERATIONS.value):
            collector.run()
            observer.flush()
            script.learn(collector, training, normalization)


if __name__ == "__main__":
    app.run(main)
