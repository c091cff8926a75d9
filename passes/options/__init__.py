"""The passes that run only when an option asks for them."""
