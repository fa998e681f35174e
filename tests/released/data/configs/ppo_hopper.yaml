# PPO on MuJoCo's Hopper. Needs the `all` extra.
env:
  id: Hopper-v5
agent:
  type: ppo
  gamma: 0.995
  initial_log_std: -0.5
actors:
  envs_per_actor: 8
learner:
  max_steps: 1_000_000
  checkpoint_interval: 50_000
  eval_interval: 200_000
