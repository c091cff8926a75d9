"""Receipts: the record of a run, and how two differ."""
