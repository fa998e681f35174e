# PPO on CartPole, in under a minute on a laptop.
env:
  id: CartPole-v1
agent:
  type: ppo
  rollout_steps: 1024
  batch_size: 128
  epochs: 10
  learning_rate: 1e-3
  gamma: 0.995   # The cart takes hundreds of steps to drift off the track.
  gae_lambda: 0.95
learner:
  max_steps: 100_000
  eval_interval: 20_000
