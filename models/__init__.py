"""Example models, the real ones that the tests and benchmarks use, and the scripts around them."""
