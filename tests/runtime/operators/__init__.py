"""Each operator against the oracle, and its invariance."""
