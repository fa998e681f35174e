"""The version of the NumPy dataset format, and the array in which a file states it."""

VERSION = 1
VERSION_ARRAY = "sluice_version"
