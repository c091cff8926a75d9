"""Python's cycle collector, in a process that is ours. A library's host keeps its own settings."""

import atexit
import gc


def collect_garbage_seldom() -> None:
    """Imports, graphs and Numba make many objects that stay, and each collection would look through them again."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # Spares the collections with which Python ends.
