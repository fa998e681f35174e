"""Helpers that tests share, and the experiments that the docs cite."""
