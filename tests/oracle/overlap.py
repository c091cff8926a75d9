"""ConvTranspose and Col2Im, whose windows overlap in the output."""

import math

import numpy as np

from tests.oracle.products import product
from tests.oracle.windows import Windows


def conv_transpose(x, w, bias=None, weights=(), group=1, auto_pad="NOTSET", output_shape=None, **geometry):
    sizes, kernel, rank = np.array(x.shape[2:]), np.array(w.shape[2:]), x.ndim - 2
    strides, dilations = (np.array(geometry.get(name, [1] * rank)) for name in ("strides", "dilations"))
    full = strides * (sizes - 1) + geometry.get("output_padding", 0) + (kernel - 1) * dilations + 1
    before, after = np.reshape(geometry.get("pads", [0] * 2 * rank), (2, rank))
    if output_shape or auto_pad.startswith("SAME"):
        shape = np.array(output_shape or sizes * strides)
        total = np.maximum(full - shape, 0)
        before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    else:
        shape = full - before - after
    channels, filters = len(w) // group, w.shape[1]
    y = np.zeros((len(x), filters * group, *shape), x.dtype)
    for tap in np.ndindex(*kernel):
        for n, g, m, *position in np.ndindex(len(x), group, filters, *sizes):
            place, own = position * strides + tap * dilations - before, slice(g * channels, (g + 1) * channels)
            if ((place >= 0) & (place < shape)).all():
                y[n, g * filters + m, *place] += product(
                    x[n, own, *position], w[own, m, *tap], bool({0, 1} & {*weights})
                )
    return y if bias is None else y + bias.reshape(-1, *[1] * rank)


def col2im(x, image_shape, block_shape, **geometry):
    windows, taps = Windows(image_shape.tolist(), block_shape.tolist(), **geometry), math.prod(block_shape)
    y = np.zeros((len(x), x.shape[1] // taps, *image_shape), x.dtype)
    for tap in range(taps):
        for column, position in enumerate(np.ndindex(*windows.shape)):
            if windows.on_input(place := windows.taps(position)[tap]):
                y[:, :, *place] += x[:, tap::taps, column]
    return y
