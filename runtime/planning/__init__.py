"""Turns work on tensors of known shapes into a tape of kernel calls."""
