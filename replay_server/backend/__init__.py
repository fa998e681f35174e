"""Runs Reverb. All that touches its compiled module or its own files is here.

The rest of the server reaches Reverb as any client does, through a `Connection`.
"""
