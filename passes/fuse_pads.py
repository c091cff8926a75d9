"""Lets a convolution add the zeros of the Pad before it, which is how TensorFlow's padding is exported. Needs: folding.

A convolution's own padded taps count, as +0, so no bit changes.
"""

import numpy as np
import onnx_ir as ir

from atc_det.passes.fuse import produced_by
from atc_det.passes.support.editing import replace_nodes, uses_of
from atc_det.passes.support.graphs import SOURCES, constant_of, sources_of, undelegated_graphs
from atc_det.runtime.operators.extents import WIDEST_SPACING

# Keeps the sum of two pads within what a convolution takes.
_WIDEST = WIDEST_SPACING // 2


def fuse_pads(model: ir.Model, level: int) -> None:
    for graph in undelegated_graphs(model.graph):
        for conv in list(graph):
            pad = produced_by(conv.inputs[0], "Pad") if conv.outputs and produced_by(conv.outputs[0], "Conv") else None
            if pad and pad.graph is graph and (pads := _merged_attributes(pad, conv)):
                kept = [each for each in conv.attributes.values() if each.name not in ("pads", "auto_pad")]
                inputs, attributes = [pad.inputs[0], *conv.inputs[1:]], [*kept, *pads]
                fused = ir.Node(conv.domain, conv.op_type, inputs, attributes, name=conv.name)
                fused.meta[SOURCES] = sources_of(conv) + sources_of(pad)  # Messages name the first.
                replace_nodes([pad, conv], [fused], conv.outputs)


def _adds_plus_zero(pad: ir.Node) -> bool:
    given = pad.inputs[2] if len(pad.inputs) > 2 else None
    filler = np.float32(pad.attributes.get_float("value", 0.0)) if given is None else constant_of(given)
    is_constant = pad.attributes.get_string("mode", "constant") == "constant"
    return is_constant and filler is not None and not any(filler.tobytes())


def _merged_attributes(pad: ir.Node, conv: ir.Node) -> list[ir.Attr] | None:
    (padded,), auto_pad = pad.outputs, conv.attributes.get_string("auto_pad", "NOTSET")
    given = constant_of(pad.inputs[1]) if len(pad.inputs) > 1 else pad.attributes.get_ints("pads")
    is_private = len(uses_of(padded)) == 1 and not padded.is_graph_output()
    names_axes = any(pad.inputs[3:])
    if given is None or names_axes or auto_pad.startswith("SAME") or not (is_private and _adds_plus_zero(pad)):
        return None
    if np.ndim(given) != 1 or len(given) % 2:
        return None
    before, after = np.reshape(given, (2, -1)).tolist()
    added = before[2:] + after[2:]
    own = (conv.attributes.get_ints("pads") if auto_pad == "NOTSET" else None) or [0] * len(added)
    if any(before[:2] + after[:2]) or len(own) != len(added) or not all(0 <= x < _WIDEST for x in (*added, *own)):
        return None
    return [
        ir.AttrInt64s("pads", [a + b for a, b in zip(added, own, strict=True)]),
        ir.AttrInt64s("merged_pads", [a + b for a, b in zip(before[2:], after[2:], strict=True)]),
    ]
