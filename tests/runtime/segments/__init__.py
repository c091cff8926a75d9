"""Partitioning, and plans that serve many shapes."""
