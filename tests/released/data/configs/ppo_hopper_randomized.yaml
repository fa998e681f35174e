# MuJoCo's Hopper, with its mass, friction and gravity drawn anew. Needs the `all` extra.
env:
  id: Hopper-v5
  randomize:
    parameters:
      mass: {attribute: model.body.torso.mass, type: uniform, low: 0.5, high: 1.5, scale: true}
      friction: {attribute: model.geom.foot_geom.friction.0, type: uniform, low: 1, high: 2.5}
      gravity: {attribute: model.opt.gravity.2, type: gaussian, mean: -9.81, std: 0.5}
agent:
  type: ppo
  initial_log_std: -0.5
learner:
  max_steps: 1_000_000
  checkpoint_interval: 50_000
  eval_interval: 50_000
