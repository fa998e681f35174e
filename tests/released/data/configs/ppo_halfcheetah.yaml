# PPO on MuJoCo's HalfCheetah. Needs the `all` extra.
env:
  id: HalfCheetah-v5
agent:
  type: ppo
  rollout_steps: 2048
  batch_size: 64
  epochs: 10
  learning_rate: 3e-4
  initial_log_std: -0.5
learner:
  max_steps: 1_000_000
  checkpoint_interval: 50_000
  eval_interval: 100_000
