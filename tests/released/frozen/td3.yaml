env:
  id: Pendulum-v1
agent:
  type: custom
  factory: td3:make_agent   # td3.py, in the working folder
  kwargs: {layers: [64, 64]}
  batch_size: 128
learner:
  max_steps: 20_000
  compile: true
