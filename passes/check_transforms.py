"""Finds the Fourier transforms that numerics version 1 is slow at, or cannot run. Needs: the inputs' final shapes.

It changes nothing. A model is refused only if every run would fail: a branch may never be taken, and recorded or
inferred shapes can be wrong, so all else gets a notice.
"""

from typing import NamedTuple

import onnx_ir as ir

from atc_det.logs import logger
from atc_det.passes.options.infer_shapes import Inference
from atc_det.passes.options.request import NOTICES, REQUEST
from atc_det.passes.support.graphs import constant_of, dtype_of, name_of, source_operator, sources_of
from atc_det.passes.support.liveness import needed_for
from atc_det.passes.support.refusals import UnsupportedError
from atc_det.runtime.errors import Code
from atc_det.runtime.ir.numerics import LONGEST_DIRECT_TRANSFORM

# From here on, version 1 takes over ten times as long as version 2.
_SLOW_LENGTH = 1024
# With the elementwise operators and those that move data, these have shapes that ONNX's inference gets right.
_WELL_INFERRED = "ConstantOfShape", "Conv", "Gemm", "MatMul", "Range", "ReduceMean", "ReduceSum", "Shape", "Size"


class _Length(NamedTuple):
    """A transform's points, and the value that they follow from."""

    points: int
    source: ir.Value


def check_transforms(model: ir.Model, level: int) -> None:
    nodes = [node for node in model.graph.all_nodes() if _is_transform(node)]
    if not nodes or model.meta[REQUEST].numerics.has_fft:
        return
    inference = Inference(model, {})
    inference.propagate()
    lengths = {node: length for node in nodes if (length := _length(node, model, inference))}
    slow = {node: length.points for node, length in lengths.items() if length.points >= _SLOW_LENGTH}
    too_long = {node: points for node, points in slow.items() if points > LONGEST_DIRECT_TRANSFORM}
    certain = (node for node in too_long if node.graph is model.graph and _is_certain(lengths[node], model.graph))
    if refused := {node: too_long[node] for node in certain}:
        problem = f"numerics version 1 transforms at most {LONGEST_DIRECT_TRANSFORM} points. Compile with --numerics=2"
        error = UnsupportedError(Code.UNSUPPORTED, f"Level {level} cannot compile {_listed(refused)}: {problem}.")
        error.reasons = {sources_of(node)[0]: f"{node.op_type}: {problem}" for node in refused}
        raise error
    if slow:
        limit = f", and a run that reaches one of over {LONGEST_DIRECT_TRANSFORM} points fails" if too_long else ""
        notice = (
            f"Numerics version 1 is slow at {_listed(slow)}: a transform's work grows with the square of its length"
            f"{limit}. --numerics=2 uses an FFT, whose last bits differ."
        )
        model.meta.setdefault(NOTICES, []).append(notice)
        logger.warning("%s", notice)


def _is_transform(node: ir.Node) -> bool:
    """One on a type that has no kernel is for lowering to refuse, or to leave to ONNX Runtime."""
    declared = source_operator(node)
    return declared is not None and declared.name in ("DFT", "STFT") and dtype_of(node.inputs[0]) in declared.types


def _length(node: ir.Node, model: ir.Model, inference: Inference) -> _Length | None:
    """As `runtime/operators/signals.py` works it out. None if only a run can tell."""

    def number(value: ir.Value) -> int | None:
        array = constant_of(value) if value.const_value is not None else inference.contents(name_of(value))
        return int(array.flat[0]) if array is not None and array.size else None

    def size(value: ir.Value, axis: int | None) -> int | None:
        shape = inference.shape(name_of(value)) if value.graph is model.graph else value.shape
        found = shape[axis] if shape is not None and axis is not None and -len(shape) <= axis < len(shape) else None
        return found if isinstance(found, int) else None

    signal, second, third, fourth = (*node.inputs, None, None, None)[:4]
    assert signal is not None
    if source := second if node.op_type == "DFT" else fourth:
        points = number(source)
    elif node.op_type == "STFT":
        source = third or signal
        points = size(source, 0 if third else 1)
    else:
        source, usual_axis = signal, 1 if model.opset_imports[""] < 20 else -2
        points = size(signal, number(third) if third else node.attributes.get_int("axis", usual_axis))
        if points and node.attributes.get_int("inverse") and node.attributes.get_int("onesided"):
            points = 2 * (points - 1)
    return _Length(points, source) if points else None


def _is_certain(length: _Length, graph: ir.Graph) -> bool:
    """Whether it follows from constants and the inputs' shapes, through operators whose inference is to be trusted."""
    return all(map(_is_well_inferred, needed_for([length.source], graph)))


def _is_well_inferred(node: ir.Node) -> bool:
    declared = source_operator(node)
    if declared is None or node.domain or declared.is_on_host:
        return False
    return declared.is_elementwise or bool(declared.moves) or declared.name in _WELL_INFERRED


def _listed(lengths: dict[ir.Node, int]) -> str:
    node, points = max(lengths.items(), key=lambda each: each[1])
    others = f" and {len(lengths) - 1} more" if len(lengths) > 1 else ""
    return f"the {node.op_type} node {sources_of(node)[0]!r} ({points} points){others}"
