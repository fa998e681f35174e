# The server of blind_cliffwalk.py.
replay:
  buffers:
    cliffwalk: {prioritized: true, priority_exponent: 0.6}
    cliffwalk_uniform: {}
