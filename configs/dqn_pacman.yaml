# DQN on Atari's Ms. Pac-Man, with a million frames of replay on disk. Needs the `all` extra and, to
# finish in hours, a GPU.
env:
  id: ALE/MsPacman-v5
  kwargs: {frameskip: 1}   # AtariPreprocessing skips the frames, and keeps the brighter of two.
  max_episode_steps: 108_000
  wrappers:
    - name: AtariPreprocessing
  frame_stack: 4
agent:
  type: dqn
  encoder: nature_cnn
  hidden_sizes: []
  batch_size: 32
  learning_rate: 1e-4
  loss: huber              # The rewards are the game's points, from 10 to 1,600 and more.
  tau: 0.002
replay:
  capacity_steps: 1_000_000
  warmup_steps: 20_000
  storage: disk
  reverb_readable: false   # The frames then reach the learner as they are on disk.
  check_disk: false        # The estimate is 10 GB, as it cannot know that these frames shrink.
learner:
  max_steps: 10_000_000
  checkpoint_interval: 100_000
