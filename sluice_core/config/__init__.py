"""The config: its keys, and reading them from presets, files and flags."""
