"""Turns the messages that writers send into blocks in a store.

A row is one time step of one environment, a message is the rows that a writer sends at once, and a
block is a run of one environment's rows that is stored as one item.

Start at `Pipeline.receive` in `pipeline.py`, which takes one message through its stages:

1. decode it (`sluice_client.wire.message`), and note that its writer is alive (`liveness.py`);
2. drop it if it is a duplicate (`durability/marks.py`);
3. check it (`checker.py`), and that there is memory for its writer (`admission.py`);
4. append it to the journal (`durability/journal.py`);
5. cut it into blocks (`cutter.py`, with `open_block.py` and `block_builder.py`);
6. put those in the store (`store/`).

`loop.py` feeds the pipeline from `inbox.py`, and then has `publisher.py` tell clients the result.
"""
