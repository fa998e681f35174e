"""Running gradient updates on one device or on many."""
