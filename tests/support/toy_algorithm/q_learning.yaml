env:
  id: combination_lock:CombinationLock-v0
agent:
  type: q_learning
  hidden_sizes: [32]
  batch_size: 64
  learning_rate: 0.01
replay:
  warmup_steps: 300
  capacity_steps: 10_000
actors:
  count: 1
learner:
  max_steps: 1500
  log_interval: 250
  compile: false
