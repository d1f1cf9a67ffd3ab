"""Runtimes on torch: the reference implementations, which also serve GPUs and unknown architectures."""
