"""The subcommands of `sluice`: each reads its flags and calls the code that does the work."""
