"""`atc-det compare`."""

from atc_det.runtime.errors import AtcError, Code


def compare_command() -> None:
    """Not built yet."""
    raise AtcError(Code.BAD_OPTION, "compare is not built yet.")
