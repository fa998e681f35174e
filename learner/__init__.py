"""The learner: the stream of experience, the agents, and their checkpoints."""
