"""What the server saves to disk, and how it restores from that."""
