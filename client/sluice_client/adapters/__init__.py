"""Connects the client to learning frameworks, with one public module for each.

A module here imports its framework, which the user installs. Importing this package, or any other
part of `sluice_client`, imports none of them. Modules whose names begin with `_` are not public.
"""
