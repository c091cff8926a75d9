"""Bad files, bad feeds, limits, and a machine that fails."""
