"""Converts many models in one command."""
