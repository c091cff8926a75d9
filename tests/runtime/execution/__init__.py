"""Threads, forks and interruption."""
