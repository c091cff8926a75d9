"""From a graph to what is kept of it: the runtime's graph, an ONNX file or an outline."""
