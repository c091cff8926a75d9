"""Compiling many models."""
