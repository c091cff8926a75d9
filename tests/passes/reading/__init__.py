"""Loading ONNX files."""
