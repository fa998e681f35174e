"""Scoring a policy by the returns of its likeliest actions, on fixed seeds."""
