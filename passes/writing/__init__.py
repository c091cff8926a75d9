"""Serialises an onnx-ir graph, as the runtime's graph, an ONNX file or an outline."""
