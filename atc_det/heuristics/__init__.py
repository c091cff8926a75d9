"""Guesses about a model that ONNX does not state: its batch axes, its inputs' roles, and feeds that it will take."""
