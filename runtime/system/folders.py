"""Where this user's files belong."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """It may not exist yet, and may not be writable."""
    if chosen := os.environ.get("ATC_DET_CACHE_DIR"):
        return Path(chosen)
    if shared := os.environ.get("NUMBA_CACHE_DIR"):
        return Path(shared, "atc-det")
    try:
        return platformdirs.user_cache_path("atc-det", appauthor=False)
    except RuntimeError:  # A container's user may have no home.
        return Path("/.cache/atc-det")
