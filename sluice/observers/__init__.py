"""The public observers, which write TF-Agents' trajectories to a server."""
