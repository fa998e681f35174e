version: 1
seed: 0
connect_timeout_seconds: 300.0
max_restarts: 5
env:
  id: released_envs:Choose-v0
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
  type: dqn
  hidden_sizes:
  - 8
  activation: relu
  encoder: auto
  learning_rate: 0.01
  anneal_learning_rate: false
  gamma: 0.99
  n_step: 3
  batch_size: 16
  steps_per_update: 4.0
  updates_per_publish: 4
  tau: 0.005
  max_gradient_norm: 10.0
  loss: squared
  double: true
  dueling: true
  epsilon: 0.4
  epsilon_exponent: 7.0
replay:
  capacity_steps: 10000
  warmup_steps: 60
  sequence_length: 2
  block_length: 16
  read_once: null
  feed_normalization_table: null
  prioritized: true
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
