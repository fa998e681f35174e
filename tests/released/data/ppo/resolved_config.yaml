version: 1
seed: 0
connect_timeout_seconds: 300.0
max_restarts: 5
env:
  id: released_envs:Steer-v0
  kwargs: {}
  max_episode_steps: null
  step_timeout_seconds: 120.0
  wrappers: []
  action_repeat: 1
  pixels: null
  resize: null
  grayscale: false
  frame_stack: 1
  randomize:
    parameters: {}
    every: 1
    unit: episodes
    curriculum: []
agent:
  type: ppo
  hidden_sizes:
  - 8
  activation: tanh
  encoder: auto
  recurrent_size: 4
  recurrent_steps: 4
  learning_rate: 0.01
  anneal_learning_rate: true
  gamma: 0.99
  gae_lambda: 0.95
  rollout_steps: 64
  epochs: 2
  batch_size: 32
  clip_ratio: 0.2
  entropy_coefficient: 0.0
  value_coefficient: 0.5
  max_gradient_norm: 0.5
  initial_log_std: 0.0
  normalize_observations: true
  normalize_rewards: true
replay:
  capacity_steps: 1000000
  warmup_steps: 1000
  sequence_length: 2
  block_length: null
  read_once: null
  feed_normalization_table: null
  prioritized: false
  priority_exponent: 0.6
  importance_exponent: 0.4
  save: null
  snapshot_interval_seconds: 300.0
  check_memory: true
  tables: {}
actors:
  count: 1
  envs_per_actor: 2
  flush_interval: 16
  silence_seconds: 10.0
learner:
  max_steps: 320
  offline_updates: 0
  device: auto
  compile: false
  mixed_precision: false
  log_interval: 80
  checkpoint_interval: 10000
  keep_checkpoints: 2
  eval_interval: 0
  eval_episodes: 10
  init_from: null
