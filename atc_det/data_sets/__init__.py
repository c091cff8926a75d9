"""Cuts a data set into batches, keeps their results for resuming, and joins them again."""
