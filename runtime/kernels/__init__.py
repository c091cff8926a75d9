"""Vectorised Numba kernels over raw pointers. They know nothing of graphs or tensors."""
