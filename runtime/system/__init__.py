"""What the runtime needs from the operating system: files, limits, forks and the floating-point mode."""
