"""Partitions a graph into segments, and plans each by calling its nodes' operators."""
