"""Applies a vector formula to arrays, with no graph or plan around it."""

import ctypes

import numpy as np

from atc_det.runtime.kernels.interface import cache
from atc_det.runtime.kernels.interface.names import elementwise

ENTRY = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)


def apply_formula(formula, *inputs):
    inputs = [np.ascontiguousarray(x) for x in np.broadcast_arrays(*inputs)]
    out = np.full_like(inputs[0], 123)
    operands = [out, *inputs]
    name = f"{formula.__module__.removeprefix('atc_det.runtime.kernels.')}.{formula.__name__}"
    kinds = (name, int, int, (out.dtype, int, int), tuple((x.dtype, int, int) for x in inputs))
    words = np.array([1, out.size, *(word for x in operands for word in (x.ctypes.data, 0, 1))], np.int64)
    ENTRY(cache.address(elementwise.apply, kinds))(words.ctypes.data, 0, None)
    return out
