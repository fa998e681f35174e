"""`SequenceStream`, through which a user's own learner reads trajectories from a server.

Start with `sequence_stream.py`. It gets NumPy batches from `sluice_client.reading`, and the other
modules here turn those into `tf.data` datasets.
"""
