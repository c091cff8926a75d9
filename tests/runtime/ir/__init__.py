"""Operator declarations and value types."""
