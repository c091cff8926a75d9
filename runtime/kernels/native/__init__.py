"""The LLVM side of the kernels: vector types, compilation and the cache of machine code."""
