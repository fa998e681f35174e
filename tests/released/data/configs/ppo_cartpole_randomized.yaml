# CartPole whose physics are drawn anew for each episode, from ranges that widen as it learns.
env:
  id: CartPole-v1
  randomize:
    every: 1
    unit: episodes
    parameters:
      length: {type: uniform, low: 0.4, high: 0.6}
      gravity: {type: gaussian, mean: 9.8, std: 1, low: 5}
      force_mag: {type: constant, value: 10}
    curriculum:
      - at_return: 200
        parameters:
          length: {type: uniform, low: 0.25, high: 1}
      - at_return: 400
        at_progress: 0.5   # Whichever comes first.
        parameters:
          length: {type: ranges, ranges: [[0.1, 0.3], [0.8, 1.5]]}
agent:
  type: ppo
  rollout_steps: 1024
  batch_size: 128
  learning_rate: 1e-3
  gamma: 0.995
learner:
  max_steps: 150_000
  eval_interval: 25_000
