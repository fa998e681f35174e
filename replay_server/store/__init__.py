"""Where replay is held: rows are cut into blocks, and blocks go into tables."""
