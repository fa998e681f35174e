# SAC on Pendulum, with networks small enough to train quickly on a CPU.
env:
  id: Pendulum-v1
agent:
  type: sac
  hidden_sizes: [64, 64]
  batch_size: 128
  learning_rate: 1e-3
actors:
  envs_per_actor: 2
replay:
  capacity_steps: 100_000
  warmup_steps: 1000
learner:
  max_steps: 20_000
  checkpoint_interval: 5000
  eval_interval: 5000
