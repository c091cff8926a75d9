"""Splitting a data set into batches, joining the results, and resuming."""
