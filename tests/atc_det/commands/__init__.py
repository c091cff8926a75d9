"""The command line itself, `bench` and `warmup`."""
