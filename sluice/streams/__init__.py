"""`SequenceStream`, through which a user's own learner reads trajectories from a server."""
