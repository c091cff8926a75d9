"""What one ONNX node gives at level 2."""

from functools import partial

import numpy as np
from onnx import helper

from tests.oracle import (
    elementwise,
    norms,
    overlap,
    pools,
    products,
    quantisation,
    recurrent,
    resize,
    sampling,
    scatters,
    selection,
    signals,
    sums,
)

_PRODUCTS = {
    "MatMul": products.matmul,
    "Gemm": products.gemm,
    "Conv": products.conv,
    "Einsum": products.einsum,
    "ConvTranspose": overlap.conv_transpose,
    "DeformConv": sampling.deform_conv,
    **{name: partial(recurrent.run, name) for name in recurrent.CELLS},
}


def _clip(x, low=None, high=None):
    return elementwise.each(partial(elementwise.clip, low=low, high=high), x)


def _cast(x, to):
    dtype = helper.tensor_dtype_to_np_dtype(to)
    return elementwise.each(partial(elementwise.cast, dtype=dtype), x, dtype=dtype)


_OPERATORS = {
    **{op_type: partial(sums.reduction, op_type) for op_type in sums.REDUCTIONS},
    **{name: partial(elementwise.each, test, dtype=bool) for name, test in elementwise.COMPARISONS.items()},
    "Clip": _clip,
    "Cast": _cast,
    "Range": elementwise.arange,
    "ArgMax": partial(sums.arg_extreme, sums.highest),
    "ArgMin": partial(sums.arg_extreme, sums.lowest),
    "LayerNormalization": norms.layer_normalization,
    "InstanceNormalization": norms.instance_normalization,
    "GroupNormalization": norms.group_normalization,
    "RMSNormalization": norms.rms_normalization,
    "MeanVarianceNormalization": norms.mean_variance_normalization,
    "BatchNormalization": norms.batch_normalization,
    "LpNormalization": norms.lp_normalization,
    "LRN": norms.lrn,
    "MaxPool": pools.max_pool,
    "AveragePool": pools.average_pool,
    "LpPool": pools.lp_pool,
    "GlobalMaxPool": pools.global_max_pool,
    "GlobalAveragePool": pools.global_average_pool,
    "GlobalLpPool": pools.global_lp_pool,
    "Det": products.det,
    "Col2Im": overlap.col2im,
    "ScatterElements": scatters.scatter_elements,
    "ScatterND": scatters.scatter_nd,
    "TensorScatter": scatters.tensor_scatter,
    "MaxUnpool": scatters.max_unpool,
    "OneHot": scatters.one_hot,
    "TopK": selection.top_k,
    "Unique": selection.unique,
    "NonMaxSuppression": selection.non_max_suppression,
    "CumSum": partial(sums.running, np.add),
    "CumProd": partial(sums.running, np.multiply),
    "Upsample": resize.resize_before_11,
    "GridSample": sampling.grid_sample,
    "RoiAlign": sampling.roi_align,
    "MaxRoiPool": sampling.max_roi_pool,
    "DFT": signals.dft,
    "STFT": signals.stft,
    "QuantizeLinear": quantisation.quantize_linear,
    "DequantizeLinear": quantisation.dequantize_linear,
    "DynamicQuantizeLinear": quantisation.dynamic_quantize_linear,
    "MatMulInteger": quantisation.matmul_integer,
    "ConvInteger": quantisation.conv_integer,
    "QLinearMatMul": quantisation.qlinear_matmul,
    "QLinearConv": quantisation.qlinear_conv,
}


def _with_one_nan(x):
    x = np.array(x)
    if x.dtype.kind == "f":
        x.view(f"u{x.itemsize}")[np.isnan(x)] = 0x7FC00000 if x.dtype == np.float32 else 0x7FF8000000000000
    return x


@np.errstate(all="ignore")
def evaluate(op_type, inputs, weights=(), outputs=1, opset=22, **attributes):
    """The node's output, or the list of them if it has several. None stands for an omitted input."""
    inputs = [x if x is None else np.asarray(x) for x in inputs]
    if op_type in _PRODUCTS:
        y = _PRODUCTS[op_type](*inputs, weights=weights, **attributes)
    elif op_type in norms.SOFTMAXES:
        y = norms.softmax(op_type, opset, *inputs, **attributes)
    elif op_type == "Resize":
        y = (resize.resize_before_11 if opset < 11 else resize.resize)(*inputs, **attributes)
    elif op_type in _OPERATORS:
        y = _OPERATORS[op_type](*inputs, **attributes)
    else:
        y = elementwise.each(partial(elementwise.FORMULAS[op_type], **attributes), *inputs)
    results = [_with_one_nan(result) for result in (y if isinstance(y, list) else [y])]
    return results[:outputs] if outputs > 1 else results[0]
