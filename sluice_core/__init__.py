"""The code that the trainer's roles (the replay server, the actors and the learner) share.

Nothing here is public. Only `tf_data` and `policies.user_agent` import TensorFlow.
"""
