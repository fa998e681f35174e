"""Gymnasium environments, made and wrapped as a config says."""
