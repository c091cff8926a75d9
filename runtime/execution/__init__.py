"""Runs a graph: cuts it into stages, keeps their plans and hands delegated nodes to ONNX Runtime."""
