"""Tries a server's limits under a memory cap: huge calls, and writers that come and go."""
