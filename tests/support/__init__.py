"""Helpers that tests in several folders share. The most used ones are importable from here."""

from tests.support.arrays import rows
from tests.support.comparisons import assert_same_bytes, relative_error
from tests.support.graphs import one_node, parse
from tests.support.named_models import give_up_download, large, named_model, open_named
from tests.support.paths import EXAMPLES, ROOT
from tests.support.sessions import compile_model, level_options, onnx_runtime, open_session, run_node

__all__ = [
    "EXAMPLES",
    "ROOT",
    "assert_same_bytes",
    "compile_model",
    "give_up_download",
    "large",
    "level_options",
    "named_model",
    "one_node",
    "onnx_runtime",
    "open_named",
    "open_session",
    "parse",
    "relative_error",
    "rows",
    "run_node",
]
