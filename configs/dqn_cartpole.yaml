# Double, dueling DQN on CartPole, with 3-step returns and prioritized replay.
env:
  id: CartPole-v1
agent:
  type: dqn
  hidden_sizes: [128, 128]
  batch_size: 128
  learning_rate: 1e-3
  anneal_learning_rate: true
  epsilon_exponent: 3
  tau: 0.01
actors:
  envs_per_actor: 2
replay:
  capacity_steps: 100_000
  prioritized: true
learner:
  max_steps: 100_000
  eval_interval: 20_000
