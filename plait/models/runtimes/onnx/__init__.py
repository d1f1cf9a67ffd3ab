"""ONNX Runtime sessions, and the T5 decoder that runs on them."""
