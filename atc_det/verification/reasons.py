"""Why a kind of node gives other bytes in a check."""

import re

from atc_det.diagnostics.distances import Distance
from atc_det.inspection.recipes import plain_name
from atc_det.runtime.ir.graph import Node
from atc_det.runtime.operators.registry import OPERATORS

# Rounding in float32 stays far below this relative error at the node where it starts.
_LARGEST_ROUNDING = 1e-4

_BATCH, _PADDING = ("row_position", "batch_size", "batch_mates"), ("right_padding", "left_padding")
_CHANGES = {
    "row_position": "the row",
    "batch_size": "the batch size",
    "batch_mates": "the other rows",
    "right_padding": "the padded length",
    "left_padding": "the padding",
    "cached_decoding": "the number of tokens in a pass",
    "threads": "the thread count",
    "processor": "the processor",
}
_ROUNDING = {
    "MatMul|Gemm|Einsum|Conv|LSTM|GRU|RNN|Attention": "A product's kernel, its blocks and so its order of additions",
    "Softmax|Normalization|Standardise": "It sums a row in vector lanes, and which terms meet in a lane",
    "Reduce|Pool|CumSum": "Floating-point addition is not associative, and the order in which it adds",
    "Scatter": "Updates of one element are rounded one by one, and their order",
    "": "Its vector code and its scalar code round differently, and which of them an element gets",
}
_MIXING = {
    "^Reduce|Pool|^Arg|TopK": "It reduces over {}",
    "Softmax|Normalization|Standardise|Hardmax": "It normalises over {}",
    "^Cum": "It keeps a running total over {}",
    "Conv|Resize": "Its window reaches into {}",
    "MatMul|Gemm|Einsum|Attention": "It sums products over {}",
    "LSTM|GRU|RNN": "Its state runs through {}",
}


def rearranges(node: Node) -> bool:
    """Whether its result depends on the positions of its input's elements, and does no arithmetic on them."""
    declared = OPERATORS.of(node.domain, node.op_type)
    return bool(declared and ((declared.moves and not declared.is_elementwise) or declared.name == "NonZero"))


def reason_for(node: Node, check: str, level: int, distance: Distance | None, is_stretched: bool) -> str:
    """An output `is_stretched` if it has an axis as long as the longest row needs."""
    op_type, declared = plain_name(node), OPERATORS.of(node.domain, node.op_type)
    change = _CHANGES.get(check, "the run")
    others = "the batch's other rows" if check in _BATCH else "the padding" if check in _PADDING else "the other tokens"
    if is_stretched and check in _BATCH:
        others = "the padding that a longer row adds"
    if OPERATORS.is_random(node.domain, node.op_type):
        if level == 0:
            return (
                "ONNX Runtime draws from a generator with hidden state. Levels 1 and 2 give each sample its own noise."
            )
        return (
            "Its noise follows the sample id on axis 0 and the other coordinates, and here the sample's have changed."
        )
    if declared and declared.has_subgraphs:
        return "The difference starts in its condition or its body, which is traced as a whole."
    if distance and re.match("DynamicQuantize", op_type):
        reason = (
            "It takes one scale from the smallest and largest value of its whole input, other rows and padding too."
        )
        if level < 2:
            return f"{reason} Level 2 takes a scale for each row."
        return f"{reason} Level 2 can take one for each token only where it feeds a MatMulInteger alone."
    if distance and not _is_rounding(distance):
        other = "It picks values by their place among {}" if rearranges(node) else "What it reads depends on {}"
        how = next((text for kind, text in _MIXING.items() if re.search(kind, op_type)), other)
        reason = f"{how.format(others)}. That is the model's own meaning, which every level and ONNX Runtime compute."
        is_padded = is_stretched and check in _BATCH
        return f"{reason} Run each row alone, or mask that padding in the model." if is_padded else reason
    if level == 2 or (level == 1 and distance is None and check != "processor"):
        unless = f"Unless it reads {others}, this" if distance else "This"
        return (
            f"Its rounding changed with {change}. {unless} is a fault in atc-det or in this machine: please report it."
        )
    how = next(text for kind, text in _ROUNDING.items() if re.search(kind, op_type))
    return f"{how} can change with {change}. Level 2 has one recipe for all."


def _is_rounding(distance: Distance) -> bool:
    error, ulp = distance.relative_l2_error, distance.max_ulp
    if distance.non_finite or error is None or ulp is None:
        return False
    # One place of a float16 is a larger share than that, and one of an integer is no rounding.
    return error < _LARGEST_ROUNDING or (ulp <= 2 and error < 1e-2 and (distance.max_absolute_error or 0) < 1)
