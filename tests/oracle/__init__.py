"""A slow, obvious second implementation of the documented arithmetic. It shares no code with the kernels."""
