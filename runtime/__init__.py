"""Loads and runs artifacts. Knows nothing of passes or commands."""
