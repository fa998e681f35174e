# Double, dueling DQN on CartPole.
env:
  id: CartPole-v1
agent:
  type: dqn
  hidden_sizes: [64, 64]
  batch_size: 128
  learning_rate: 1e-3
  anneal_learning_rate: true
  n_step: 8   # The cart drifts off the track long after the actions that cause it.
  epsilon_exponent: 3
  tau: 0.01
actors:
  envs_per_actor: 2
replay:
  capacity_steps: 100_000
learner:
  max_steps: 75_000
  eval_interval: 25_000
