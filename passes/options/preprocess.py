"""Puts `insert_op_conf`'s steps before the inputs that it names. Needs: `set_shapes`.

Leaves: inputs of uint8 in NHWC, and the shape limits in that layout. docs/from-atc.md states the arithmetic.
"""

import numpy as np
import onnx_ir as ir

from atc_det.passes.options.adapters import Chain
from atc_det.passes.options.input_ranges import TO_NCHW, TO_NHWC, Image, dimensions_of, permuted
from atc_det.passes.options.request import IMAGES, SHAPE_LIMITS
from atc_det.passes.options.set_shapes import limits_of
from atc_det.passes.support.names import make_names_unique
from atc_det.passes.writing.emit import describe

_SLICE_TAKES_INPUTS = 10


def preprocess(model: ir.Model, level: int) -> None:
    for image in model.meta[IMAGES]:
        value = next(value for value in model.graph.inputs if value.name == image.name)
        declared = describe(value).shape or ()
        shape = dimensions_of(image.fed, declared if image.is_channels_last else permuted(declared, TO_NHWC))
        chain = Chain(model, ir.val(image.name, ir.DataType.UINT8, ir.Shape(shape)), "insert_op_conf")
        _crop(chain, image)
        _normalise(chain, image)
        chain.cast(value.dtype)
        chain.replace_input(value)
        limits = model.meta[SHAPE_LIMITS]
        profiles = tuple(map(image.for_feeds, limits.profiles))
        model.meta[SHAPE_LIMITS] = limits_of(limits.ranges | {image.name: image.fed}, profiles)
    make_names_unique(model)


def _crop(chain: Chain, image: Image) -> None:
    if starts := image.steps.crop_start:
        sizes = image.ranges[1:3] if image.is_channels_last else image.ranges[2:]
        ends = [start + size for start, (size, _) in zip(starts, sizes, strict=True)]
        if chain.opset >= _SLICE_TAKES_INPUTS:
            chain.add("Slice", [np.array(each, np.int64) for each in (starts, ends, [1, 2])])
        else:
            chain.add("Slice", starts=list(starts), ends=ends, axes=[1, 2])


def _normalise(chain: Chain, image: Image) -> None:
    steps, axis, by_channel = image.steps, *((3, [3]) if image.is_channels_last else (1, [3, 1, 1]))
    if not image.is_channels_last:
        chain.add("Transpose", perm=list(TO_NCHW))
    if steps.swap_red_and_blue:
        chain.add("Gather", [np.array([2, 1, 0], np.int64)], axis=axis)
    chain.cast(ir.DataType.FLOAT)
    for op_type, values, neutral in ("Sub", steps.mean, 0), ("Sub", steps.minimum, 0), ("Mul", steps.scale, 1):
        if any(value != neutral for value in values):
            chain.add(op_type, [np.array(values, np.float32).reshape(by_channel)])
