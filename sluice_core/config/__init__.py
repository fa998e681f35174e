"""The config: its keys, and how they are read from presets, files and flags.

`schema` and `env` declare the keys. `loader` reads a config in three stages: `yaml_text` parses the
text, `conversion` turns the values into the schema's classes, and `checks` refuses combinations.
"""
