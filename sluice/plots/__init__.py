"""The curves and the picture of `sluice plot`."""
