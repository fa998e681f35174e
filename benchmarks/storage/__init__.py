"""Measures compression, and buffers on disk: `python -m benchmarks.storage`."""
