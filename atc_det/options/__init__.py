"""The compile options, declared once for the command line, the Python keywords, the manifest and the manual."""

from atc_det.options.declaration import PATH_OPTIONS
from atc_det.options.parsing import nearest_option, parse_options, unknown_option
from atc_det.options.semantics import Options

__all__ = ["PATH_OPTIONS", "Options", "nearest_option", "parse_options", "unknown_option"]
