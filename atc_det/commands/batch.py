"""`atc-det batch`."""

from atc_det.runtime.errors import AtcError, Code


def batch_command() -> None:
    """Not built yet."""
    raise AtcError(Code.BAD_OPTION, "batch is not built yet.")
