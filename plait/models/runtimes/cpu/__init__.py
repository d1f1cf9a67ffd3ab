"""Transformer encoders on the CPU: Numba kernels, with ONNX Runtime or a VNNI kernel for the GEMMs."""
