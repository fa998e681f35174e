# Double, dueling DQN on CartPole.
#
# An early policy can balance the pole while the cart runs off one end of the track. It stays like
# that until replay has steps that turn the cart round, so the warm-up is long and epsilon is high.
env:
  id: CartPole-v1
agent:
  type: dqn
  hidden_sizes: [64, 64]
  batch_size: 128
  learning_rate: 1e-3
  anneal_learning_rate: true
  n_step: 16   # The cart drifts off the track long after the actions that cause it.
  epsilon: 0.6
  epsilon_exponent: 2
  tau: 0.01
actors:
  envs_per_actor: 2
replay:
  capacity_steps: 100_000
  warmup_steps: 10_000
learner:
  max_steps: 75_000
  eval_interval: 25_000
