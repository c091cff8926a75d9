"""Runs a graph: its segments on the thread pool, its control flow in Python, and its delegates on ONNX Runtime."""
