"""Actors: the environment loop, and the observers that write experience."""
