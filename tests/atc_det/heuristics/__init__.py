"""Guesses about a model's batch axes and inputs."""
