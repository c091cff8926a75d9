"""Loads an ONNX file into onnx-ir, and refuses one that is unsafe to work on."""
