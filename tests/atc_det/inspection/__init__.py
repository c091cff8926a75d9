"""`inspect`, with its ONNX export and its page."""
