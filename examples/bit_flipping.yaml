# The server of bit_flipping.py.
replay:
  buffers:
    # Hindsight takes goals from later in an episode, so the buffer must keep episodes together.
    bits: {capacity_steps: 200000, max_episode_steps: 15}
