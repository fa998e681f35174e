"""The report and the view of `sluice status`."""
