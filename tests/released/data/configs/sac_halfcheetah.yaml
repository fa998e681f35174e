# SAC on MuJoCo's HalfCheetah. Needs the `all` extra, and hours on a CPU.
env:
  id: HalfCheetah-v5
agent:
  type: sac
  hidden_sizes: [256, 256]
  batch_size: 256
  learning_rate: 3e-4
  updates_per_publish: 64
actors:
  envs_per_actor: 1
replay:
  capacity_steps: 1_000_000
  warmup_steps: 5000
learner:
  max_steps: 1_000_000
  eval_interval: 20_000
