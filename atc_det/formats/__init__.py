"""File formats: reading arrays, converting their types, writing outputs, and digests."""
