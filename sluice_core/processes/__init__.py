"""What every Sluice process needs: flags, signals and supervision."""
