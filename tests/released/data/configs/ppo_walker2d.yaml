# PPO on MuJoCo's Walker2d. Needs the `all` extra.
env:
  id: Walker2d-v5
agent:
  type: ppo
  initial_log_std: -0.5
actors:
  envs_per_actor: 8
learner:
  max_steps: 1_000_000
  checkpoint_interval: 50_000
  eval_interval: 200_000
