version: 1
seed: 0
connect_timeout_seconds: 300.0
max_restarts: 5
env:
  id: tests.toy_envs:Counting-v0
  kwargs: {}
  max_episode_steps: null
  step_timeout_seconds: 120.0
agent:
  type: sac
  hidden_sizes:
  - 8
  activation: relu
  learning_rate: 0.0003
  gamma: 0.99
  n_step: 1
  batch_size: 16
  tau: 0.005
  steps_per_update: 10.0
  initial_temperature: 1.0
  target_entropy: null
  updates_per_publish: 4
replay:
  capacity_steps: 100000
  warmup_steps: 100
  sequence_length: 2
  block_length: null
  read_once: null
  feed_normalization_table: null
  save: null
  snapshot_interval_seconds: 300.0
  check_memory: true
  tables:
    plain:
      max_size: 10
      sampler: uniform
      remover: fifo
      priority_exponent: 1.0
      max_times_sampled: 0
      rate_limiter:
        type: min_size
        min_size: 1
        samples_per_insert: null
        error_buffer: null
actors:
  count: 1
  envs_per_actor: 2
  flush_interval: 100
  silence_seconds: 10.0
learner:
  max_steps: 400
  device: auto
  compile: false
  log_interval: 50
  checkpoint_interval: 10000
  keep_checkpoints: 1
  init_from: null
