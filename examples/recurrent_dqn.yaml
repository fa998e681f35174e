# The server of recurrent_dqn.py.
replay:
  buffers:
    # The length covers a sequence of 4 rows and the 8 rows of its burn-in.
    junctions: {capacity_steps: 50000, sequence_length: 12}
