"""The figures that each role reports about itself."""
