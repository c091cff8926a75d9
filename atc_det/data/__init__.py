"""Feeds and results: their files, their batches, and runs over data sets."""
