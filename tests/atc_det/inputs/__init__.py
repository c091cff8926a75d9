"""Finding input files, and pairing them with a model's inputs."""
