"""The session, and what it takes from its caller."""
