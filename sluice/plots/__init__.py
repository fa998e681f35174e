"""What `sluice plot` draws: `curves` reads a run's logs, and `figure` makes the picture."""
