"""`atc-det verify`."""

from atc_det.runtime.errors import AtcError, Code


def verify_command() -> None:
    """Not built yet."""
    raise AtcError(Code.BAD_OPTION, "verify is not built yet.")
