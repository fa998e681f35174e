"""What crosses the network, as plain data: rows, messages, blocks and published state."""
