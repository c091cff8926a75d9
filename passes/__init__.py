"""Graph in, graph out: one pass a file, in the order of `pipeline.py`."""
