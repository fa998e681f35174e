"""What each role measures about itself, for `sluice status`, Prometheus and TensorBoard."""
