"""One sentence on how each emitted operator computes. docs/numerics.md has the full recipes."""

from atc_det.runtime.graph import DOMAIN, FAMILIES, WHOLE_MODEL, Node

_NORMALISED = "d / sqrt(MEAN(d * d) + epsilon)"
_CENTRED = "with d = x - MEAN(x)"
_NOISE = "from Philox4x32-10, keyed by the seed, stream, node, iteration, sample id and coordinates"
_BY_NAMES = {
    "Exp Expm1 Log Log1p Tanh Erf Sin Cos Sigmoid Softplus": "atc-det's own function, from IEEE 754 operations alone",
    "Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh": "atc-det's own float64 function, rounded to the tensor's type",
    "Pow": "atc-det's own function; the exponent 2 gives x * x, and 3 gives (x * x) * x",
    "Sum": "the inputs added from left to right",
    "Mean": "the inputs added from left to right, then divided by their number",
    "Gelu": "(x * 0.5) * (erf(x * sqrt(0.5)) + 1), or the tanh form if approximate asks for it",
    "Swish": "x * sigmoid(x * alpha)",
    "Mish": "x * tanh(softplus(x))",
    "Elu": "expm1(x) * alpha if x < 0, else x",
    "Selu": "expm1(x) * alpha if x < 0, else x; then * gamma",
    "Celu": "expm1(x / alpha) * alpha if x < 0, else x",
    "HardSigmoid": "Clip(x * alpha + beta, 0, 1)",
    "HardSwish": "x * HardSigmoid(x)",
    "Softsign": "x / (abs(x) + 1)",
    "Elementwise": "the nodes of its body in one pass over memory, each with its own rounding",
    "AttentionBlock": "the product, Softmax and product of its body on whole rows of scores, with the same roundings",
    "ReduceSum": "SUM(x)",
    "ReduceMean GlobalAveragePool": "MEAN(x)",
    "ReduceL1": "SUM(abs(x))",
    "ReduceSumSquare": "SUM(x * x)",
    "ReduceL2": "sqrt(SUM(x * x))",
    "ReduceLogSum": "log(SUM(x))",
    "ReduceLogSumExp": "log(SUM(exp(x - m))) + m, where m is the maximum, or 0 if that is not finite",
    "ReduceProd": "the elements multiplied in row-major order",
    "ReduceMax MaxPool GlobalMaxPool": "the maximum; NaN wins, and +0 is above -0",
    "ReduceMin": "the minimum; NaN wins, and -0 is below +0",
    "ArgMax ArgMin": "the lowest index of the extreme, or the highest with select_last_index; NaN is the extreme",
    "TopK": "sorted, with the lowest index first among equals; NaN is the highest",
    "CumSum CumProd": "the elements taken in one by one, in the axis's order or its reverse",
    "Softmax": "e / SUM(e), with e = exp(x - max(x))",
    "LogSoftmax": "(x - m) - log1p(SUM(exp(x - m))), where m is the maximum, whose own term is left out",
    "Hardmax": "1 at the lowest index of the maximum",
    "Standardise": f"{_NORMALISED}, {_CENTRED} over the last axis",
    "LayerNormalization InstanceNormalization GroupNormalization": f"{_NORMALISED} * scale + B, {_CENTRED}",
    "RMSNormalization": "x / sqrt(MEAN(x * x) + epsilon) * scale",
    "MeanVarianceNormalization": f"d / (sqrt(MEAN(d * d)) + epsilon), {_CENTRED}",
    "BatchNormalization": "(x - mean) * (scale / sqrt(var + epsilon)) + B",
    "TrainingBatchNormalization": f"d * (scale / sqrt(MEAN(d * d) + epsilon)) + B, {_CENTRED} over the batch",
    "LpNormalization": "x / SUM(abs(x)) or x / sqrt(SUM(x * x)), and 0 where that norm is 0",
    "LRN": "x / power(s / size * alpha + bias, beta), where s adds the window's squares in channel order",
    "MatMul": "{chains}",
    "Gemm": "{chains}; then p * alpha + C * beta",
    "Conv": "{chains}; k runs over the kernel's positions, then the channels, and padded taps count",
    "DeformConv": "{chains}, as in Conv, over linearly sampled values",
    "ConvTranspose": "{chains}, over the channels; each output adds its products in the order of their taps",
    "Col2Im": "each output adds its inputs in the order of their taps",
    "Einsum": "SUM over the labels of one input alone, then products from left to right, each as in MatMul",
    "RNN GRU LSTM": "ONNX's cell, with products as in MatMul and atc-det's own activations",
    "Det": "Gaussian elimination in float64, with the first largest magnitude as each pivot",
    "MatMulInteger ConvInteger": "exact integer sums, which wrap in int32 and never saturate",
    "QLinearMatMul QLinearConv": "exact integer sums, times x_scale * w_scale / y_scale, rounded to even and saturated",
    "QuantizeLinear": "x / scale rounded to even, plus the zero point, saturated",
    "DequantizeLinear": "(x - zero_point) * scale in float32",
    "DynamicQuantizeLinear": "ONNX's formula, with one scale and zero point for {unit}",
    "RandomUniform RandomUniformLike": f"u * (high - low) + low, with u {_NOISE}",
    "RandomNormal RandomNormalLike": f"Box and Muller's transform of numbers {_NOISE}",
    "Bernoulli": f"u < p, with u {_NOISE}",
    "Multinomial": f"a search of the running sums of exp(x - max(x)), with numbers {_NOISE}",
    "Dropout": f"in training, x * (1 / (1 - ratio)) where u >= ratio, with u {_NOISE}",
    "AveragePool": "the window's taps added in row-major order, then one division",
    "LpPool": "the root of the window's powers, added in row-major order",
    "GlobalLpPool": "the root of SUM(power(abs(x), p))",
    "Resize Upsample": "axis by axis from the last, with weights made in float64 and taps added in order",
    "GridSample": "the weighted taps added in row-major order, in the tensor's type",
    "RoiAlign": "geometry in float64; a bin's samples are taken in row-major order",
    "MaxRoiPool": "the maximum of bins cut in integers, and 0 for an empty one",
    "NonMaxSuppression": "boxes by falling score, with the lowest index first among equals",
    "ScatterND ScatterElements Scatter": "{scatter}",
    "MaxUnpool": "of updates to one element, the last wins",
    "Unique": "the zeros are equal, and so are NaNs, which sort last",
    "BitCast": "the same bits, once a float32 or float64 NaN has the one pattern",
    "DFT STFT": "one unbroken product in float64, rounded to the tensor's type",
    "MelWeightMatrix": "ONNX's triangles, worked out in float64",
    "Alias": "the input itself",
    "BatchedScan": "its body scanned over each sample in turn",
}
RECIPES = {name: recipe for names, recipe in _BY_NAMES.items() for name in names.split()}

_SUMS = {
    1: "SUM and MEAN may add in a tree whose shape follows from the tensor's",
    2: "SUM is the exact sum rounded once, and MEAN is SUM / n",
}
_SCATTERS = {
    "none": "of updates to one element, the last wins",
    "add": "SUM of the element and its updates",
    "mean": "MEAN of the element and its updates",
}
_UNITS = {"row": "each row", "sample": "each sample", "tensor": "the whole tensor"}


def plain_name(node: Node) -> str:
    """The operator's name without its level's prefix."""
    prefixes = (prefix for prefix in FAMILIES.values() if node.domain == DOMAIN and node.op_type.startswith(prefix))
    return node.op_type.removeprefix(next(prefixes, ""))


def is_whole_model(node: Node) -> bool:
    return (node.domain, node.op_type) == (DOMAIN, WHOLE_MODEL)


def recipe_of(node: Node, level: int) -> str:
    if node.delegate:
        return "ONNX Runtime's own arithmetic" + ("" if is_whole_model(node) else ", on one thread and unoptimised")
    if node.domain != DOMAIN:
        return "as ONNX and IEEE 754 define it"
    name, attributes = plain_name(node), node.attributes
    length = attributes.get("chain_length")
    recipe = RECIPES.get(name, "unknown to this release").format(
        chains="fused multiply-adds in ascending k, " + (f"in chains of {length} terms" if length else "in one chain"),
        unit=_UNITS.get(str(attributes.get("per")), _UNITS["tensor"]),
        scatter=_SCATTERS.get(str(attributes.get("reduction", "none")), "the element, then its updates in order"),
    )
    if level == 1 and name in ("MatMul", "Gemm"):
        recipe += "; a long k with few outputs is split"
    if "SUM" in recipe or "MEAN" in recipe:
        recipe += f"; {_SUMS[level]}"
    return recipe + ("; then the nodes of its epilogue" if "epilogue" in attributes else "")
