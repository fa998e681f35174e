"""The public stream, which reads TF-Agents' trajectories from a server."""
