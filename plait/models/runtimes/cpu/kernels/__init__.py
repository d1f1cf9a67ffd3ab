"""Numba kernels, which check no bounds unless PLAIT_BOUNDS_CHECK=1. Only `ops.py` may call them."""
