# SAC from a 144x108 grayscale camera, with a replay of 100,000 steps. Needs the `all` extra and,
# to finish in hours, a GPU. For a camera of your own, set env.id and remove `pixels`.
env:
  id: Pendulum-v1
  pixels: only
  resize: {width: 144, height: 108}
  grayscale: true
  frame_stack: 3
  action_repeat: 2
agent:
  type: sac
  encoder: simple
  batch_size: 128
  n_step: 3
  steps_per_update: 2
  initial_temperature: 0.1
actors:
  envs_per_actor: 2
replay:
  capacity_steps: 100_000
  warmup_steps: 2000
learner:
  max_steps: 500_000
  eval_interval: 10_000
