"""The client side of Sluice: the wire format, the connection, the writer and the reader.

It imports nothing else of Sluice, and no learning framework. Nothing here is public yet.
"""
