"""Sampling grids and centred crops."""

from collections.abc import Sequence

import onnx_ir as ir

from atc_det.passes.decompositions.builder import INT64, Builder, Symbol
from atc_det.passes.decompositions.registry import decomposition


@decomposition("AffineGrid")
def affine_grid(op: Builder, theta: Symbol, size: Symbol, *, align_corners: int = 0) -> Symbol:
    """An image is a volume of depth 1 whose last coordinate is dropped."""
    spatial, dtype = size[2:], theta.dtype
    volume, axes = op.vector(1, spatial)[-3:], spatial.shape()
    coordinates = []
    for axis in 2, 1, 0:
        # Aligned corners do not say where a lone pixel is. Depth follows ONNX's reference, the others ONNX Runtime.
        line = _centres(op, volume[axis : axis + 1], dtype, align_corners, lone=1 if axis else -1)
        coordinates.append(op.Expand(line.unsqueeze(*range(1, 4 - axis)), [volume, 1]))
    points = op.Concat(op.Concat(*coordinates, axis=3)[:axes], op.full([volume, 1], 1, dtype), axis=3)
    grid = points.reshape(op.ReduceProd(volume), axes + 1) @ theta.transpose(0, 2, 1)
    return grid.reshape(size[:1], spatial, axes)


def _centres(op: Builder, count: Symbol, dtype: ir.DataType, align_corners: int, lone: int) -> Symbol:
    """Those of `count` pixels between -1 and 1. Moving the step and the start rounds them to a 16-bit type."""
    pixels = count.cast(dtype)
    step = (2 / (op.Max(pixels - 1, 1.0) if align_corners else pixels)).reshape(1)
    start = op.Where(count.equals(1), lone, -1).cast(dtype) if align_corners else (step / 2 - 1).reshape(1)
    return op.arange(count).cast(dtype) * step + start


@decomposition("CenterCropPad")
def center_crop_pad(op: Builder, x: Symbol, shape: Symbol, *, axes: Sequence[int] | None = None) -> Symbol:
    wanted, sizes = shape.cast(INT64), op.Gather(x.shape(), axes) if axes else x.shape()
    missing, start = op.Max(wanted - sizes, 0), op.Max(sizes - wanted, 0) / 2
    before = missing / 2
    padded = op.Pad(x, [before, missing - before], axes=axes or None)
    return op.Slice(padded, start, start + wanted, axes=axes or None)
