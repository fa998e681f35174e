"""From a table's blocks to shuffled batches of windows."""
