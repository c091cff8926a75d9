"""All that the rest of the runtime knows of the kernels. It imports no Numba until the cache lacks a kernel."""
