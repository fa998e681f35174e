"""The checks that `sluice doctor` makes."""
