# PPO on Atari's Breakout. Needs the `all` extra and, to finish in hours, a GPU.
env:
  id: ALE/Breakout-v5
  kwargs: {frameskip: 1}   # AtariPreprocessing skips the frames, and keeps the brighter of two.
  max_episode_steps: 108_000
  wrappers:
    - name: AtariPreprocessing
  auto_fire: true          # Breakout serves a ball only when FIRE is pressed.
  frame_stack: 4
agent:
  type: ppo
  encoder: nature_cnn
  hidden_sizes: []
  rollout_steps: 1024
  batch_size: 256
  epochs: 4
  learning_rate: 2.5e-4
  clip_ratio: 0.1
  entropy_coefficient: 0.01
learner:
  max_steps: 10_000_000
  checkpoint_interval: 100_000
