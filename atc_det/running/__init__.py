"""The work of `run`, and of repeating a run from its receipt."""
