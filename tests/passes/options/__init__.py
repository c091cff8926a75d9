"""The passes that an option asks for."""
