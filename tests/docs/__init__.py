"""The manual's checks, and the generators of two of its pages."""
