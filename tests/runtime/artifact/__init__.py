"""The .om file, and the checks on loading it."""
