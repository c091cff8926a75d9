"""Release 1's public interface and results, as literals. A failure here is a broken promise: mend the product.

These tests also pass on release 1 itself. Later additions to the interface are tested elsewhere.
"""
