# SAC with hindsight, on a drone that is rewarded only at its goal. Plain SAC does not learn it.
env:
  id: sluice_core.envs.hover:Hover-v0
agent:
  type: sac
  hidden_sizes: [64, 64]
  batch_size: 128
  learning_rate: 1e-3
  gamma: 0.95
  tau: 0.02
  initial_temperature: 0.1
actors:
  envs_per_actor: 2
replay:
  capacity_steps: 100_000
  hindsight: {strategy: future, share: 0.8}
learner:
  max_steps: 15_000
  checkpoint_interval: 5000
  eval_interval: 5000
