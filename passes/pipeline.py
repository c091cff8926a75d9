"""The passes, in order. A pass is a function `(model, level)` that changes the model in place."""

from collections.abc import Callable

import onnx_ir as ir

from atc_det.passes.baseline import emit_baseline
from atc_det.passes.check import check
from atc_det.passes.emit import emit
from atc_det.passes.expand import expand
from atc_det.passes.fold import fold
from atc_det.passes.fuse import fuse
from atc_det.passes.fuse_attention import fuse_attention
from atc_det.passes.fuse_norms import fuse_norms
from atc_det.passes.infer_types import infer_types
from atc_det.passes.inline import inline
from atc_det.passes.integer_qdq import integer_qdq
from atc_det.passes.lower import lower
from atc_det.passes.mark_source import mark_source
from atc_det.passes.normalise import normalise
from atc_det.passes.pack import pack
from atc_det.passes.quantise_rows import quantise_rows
from atc_det.passes.schedule import schedule
from atc_det.passes.widen import widen
from atc_det.runtime.graph import Graph

PIPELINE = [
    check,
    inline,
    infer_types,
    expand,
    mark_source,
    normalise,
    widen,
    integer_qdq,
    quantise_rows,
    lower,
    fold,
    fuse_norms,
    fuse,
    fuse_attention,
    pack,
    schedule,
]


def run_passes(model: ir.Model, level: int, after_each: Callable[[str, ir.Model], None]) -> Graph:
    """Level 0 stops after the first pass."""
    for run_pass in PIPELINE if level else PIPELINE[:1]:
        run_pass(model, level)
        after_each(run_pass.__name__, model)
    return emit(model) if level else emit_baseline(model)
