"""Puts the promises to the test, and finds the node at fault."""
