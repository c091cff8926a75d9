"""What an artifact holds: as a report, an ONNX file or a page."""
