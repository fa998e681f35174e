"""Makes and wraps Gymnasium environments as a config says."""
