"""The learner: the process that trains an agent on replay, and sends its policy to the actors.

To follow a batch to a gradient, start in `run.py`. For an off-policy algorithm, such as SAC:

    Run.train                   run.py
    -> SacTrainer.train         algorithms/sac.py
    -> OffPolicyLoop.run        loops/off_policy.py
    -> SacTrainer.learn
    -> Updater.__call__         updates/updater.py
    -> SacTrainer._update

That loop gets its batches from a `RoundStream` (`loops/rounds.py`), whose examples a
`TransitionExtractor` makes (`loops/transitions.py`).

An on-policy algorithm, such as PPO, has the loop in its own `train`. It takes each rollout from
`on_policy.rollouts` (`loops/on_policy.py`), and passes that to `learn`:

    Run.train                   run.py
    -> PpoTrainer.train         algorithms/ppo.py
    -> PpoTrainer.learn
    -> Updater.__call__         updates/updater.py
    -> PpoTrainer._update
"""
