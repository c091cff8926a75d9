"""Files, and the machine's limits."""
