"""Committed artifacts, with the digests that every processor and every later release must reproduce."""
