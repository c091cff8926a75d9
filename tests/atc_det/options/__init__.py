"""The compile options and their grammars."""
