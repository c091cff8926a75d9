"""Converts any exception into an AtcError with a code."""

import os
import traceback

from atc_det.runtime.errors import AtcError, Code


def coded(error: BaseException, repeat: str = "the same command") -> AtcError:
    """`repeat` is what a user runs to get the traceback of a fault."""
    if isinstance(error, AtcError):
        return error
    if isinstance(error, KeyboardInterrupt):
        return AtcError(Code.INTERRUPTED, "Interrupted. No file was left half written; run the command again.")
    if isinstance(error, MemoryError):
        return AtcError(Code.OUT_OF_MEMORY, "Out of memory. Run the command again with more, or with less data.")
    if os.environ.get("ATC_DET_TRACEBACK"):
        traceback.print_exception(error)
    return AtcError(
        Code.INTERNAL,
        f"atc-det has a fault: {type(error).__name__}: {str(error)[:300]}. "
        f"Please report it, with the output of {repeat} under ATC_DET_TRACEBACK=1.",
    )
