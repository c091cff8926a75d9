"""Converts the inputs of `input_fp16_nodes` and the outputs of `output_type`. Needs: types, and `widen`.

The model between the conversions computes what it would without them.
"""

import numpy as np
import onnx_ir as ir

from atc_det.logs import logger
from atc_det.passes.options.adapters import Chain
from atc_det.passes.options.request import REQUEST, Request
from atc_det.passes.support.graphs import dtype_of, name_of
from atc_det.passes.support.names import make_names_unique
from atc_det.passes.writing.emit import describe
from atc_det.runtime.errors import AtcError, Code

_CLIP_TAKES_INPUTS, _CLIP_TAKES_FLOAT64 = 11, 12


def convert_types(model: ir.Model, level: int) -> None:
    request: Request = model.meta[REQUEST]
    types = {value: request.output_types.get(name_of(value)) for value in model.graph.outputs}
    for value, named in types.items():
        if named and value.type and dtype_of(value) is None:
            raise _cannot_convert("output_type", value, "a tensor of numbers")
        if (wanted := named or request.output_types.get("")) and dtype_of(value) is not None:
            _convert_output(model, value, ir.DataType[wanted], level)
    for value in [value for value in model.graph.inputs if value.name in request.float16_inputs]:
        if not (isinstance(value.type, ir.TensorType) and value.type.dtype.is_floating_point()):
            raise _cannot_convert("input_fp16_nodes", value, "a tensor of floats")
        if value.dtype != ir.DataType.FLOAT16:
            chain = Chain(model, ir.val(value.name, ir.DataType.FLOAT16, value.shape), "input_fp16_nodes")
            chain.cast(value.dtype)
            chain.replace_input(value)
    make_names_unique(model)


def _cannot_convert(option: str, value: ir.Value, needed: str) -> AtcError:
    return AtcError(
        Code.BAD_OPTION, f"--{option} names {value.name!r}, which is {describe(value)}, not {needed}. Leave it out."
    )


def _convert_output(model: ir.Model, value: ir.Value, wanted: ir.DataType, level: int) -> None:
    own = value.dtype
    if own is None or own == wanted:
        return
    if own.is_integer() and not np.can_cast(own.numpy(), wanted.numpy()):
        logger.warning(
            "--output_type converts %r from %s to %s, which does not hold every such number. To keep its type, name "
            "only the other outputs.",
            *(value.name, own.numpy(), wanted.numpy()),
        )
    chain = Chain(model, value, "output_type")
    if wanted.is_integer():
        if own != ir.DataType.DOUBLE:  # A Cast between integers would wrap.
            chain.cast(ir.DataType.FLOAT)
        if level == 0:  # Our own Cast saturates, and ONNX Runtime's does not.
            _clip(chain, float(wanted.min), float(wanted.max))
    chain.cast(wanted)
    chain.replace_output()


def _clip(chain: Chain, lowest: float, highest: float) -> None:
    if chain.opset < _CLIP_TAKES_FLOAT64:
        chain.cast(ir.DataType.FLOAT)
    if chain.opset >= _CLIP_TAKES_INPUTS:
        chain.add("Clip", [np.array(end, dtype_of(chain.end)) for end in (lowest, highest)])
    else:
        chain.add("Clip", min=lowest, max=highest)
