"""Every call that differs between operating systems: files, locks, limits, signals, forks and the float mode."""
