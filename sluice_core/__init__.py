"""The code that the replay server, the actors and the learner share.

Those are the three kinds of process in a training run, which Sluice calls its roles. They never
import each other, so whatever two of them need is here. Start with `config/schema.py`.

Nothing here is public. Only `tf_data` and `policies.user_agent` import TensorFlow.
"""
