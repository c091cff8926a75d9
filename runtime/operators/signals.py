"""Fourier transforms, as float64 products with a table of sines and cosines, and the mel filter bank."""

import math

from atc_det.runtime.errors import require
from atc_det.runtime.ir.element_types import DTYPE_OF_NUMBER, FLOATS
from atc_det.runtime.kernels.interface.names import float64, formulas
from atc_det.runtime.operators.indexing import gather
from atc_det.runtime.operators.registry import Ints, operator
from atc_det.runtime.planning.evaluation import arange, assign, evaluate, reshape
from atc_det.runtime.planning.expressions import Expr, expr, where
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.products import contract
from atc_det.runtime.planning.tensor import FLOAT64, Tensor

# The matrix of a transform this long takes up to 2 GiB.
LONGEST_TRANSFORM = 8192


def _transform(plan: Plan, x: Expr, length: int, inverse: bool, onesided: bool) -> Tensor:
    """Along the last axis but one. The last holds the real part, and the imaginary one if there is any."""
    require(0 < length <= LONGEST_TRANSFORM, f"transforms of 1 to {LONGEST_TRANSFORM} points exist, not of {length}")
    half, is_real_result, parts = length // 2 + 1, inverse and onesided, x.shape[-1]
    require(parts in (1, 2), "the last axis must hold a real part and at most an imaginary one")
    terms, bins = min(x.shape[-2], half if is_real_result else length), half if onesided and not inverse else length
    signal = evaluate(plan, x.cast(FLOAT64)).narrow(len(x.shape) - 2, 0, terms)

    angles = expr(arange(plan, length)).cast(FLOAT64) * math.tau / length
    rows = expr(arange(plan, terms, 0, 2))
    turns = evaluate(plan, rows * expr(arange(plan, bins, 1, 2)) % length)
    cos, sin = (expr(gather(plan, evaluate(plan, angles.map(f)), turns)) for f in (float64.cos, float64.sin))
    if is_real_result:  # Each inner bin stands for its mirror image too.
        copies = where((rows * 2 % length).equals(0), cos.like(1), 2)
        cos, sin = cos * copies, sin * copies
    columns = 1 if is_real_result else 2
    matrix = plan.empty([terms, parts, bins, columns], FLOAT64)
    for part, entries in enumerate([(cos, sin if inverse else -sin), (-sin if inverse else sin, cos)][:parts]):
        for column in range(columns):
            assign(plan, matrix.at(1, part).at(2, column), entries[column])
    return contract(
        plan,
        signal,
        matrix.split([terms, parts, bins * columns]),
        batch_axes=0,
        depth_axes=2,
        chain_length=0,
        shape=(*x.shape[:-2], bins * columns),
        epilogue=lambda sums: (sums / length if inverse else sums).cast(x.dtype),
    ).split([*x.shape[:-2], bins, columns])


@operator("DFT", FLOATS, recipe="one unbroken product in float64, rounded to the tensor's type")
def fourier(
    plan: Plan,
    x: Tensor,
    dft_length: Ints | None = None,
    axis: Ints | int | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
    opset: int,
) -> Tensor:
    along = x.axis(axis if isinstance(axis, int) else axis[0] if axis else 1 if opset < 20 else -2)
    require(along < x.rank - 1, "the last axis is no signal")
    length = dft_length[0] if dft_length else 2 * (x.shape[along] - 1) if inverse and onesided else x.shape[along]
    order = [*(other for other in range(x.rank - 1) if other != along), along, x.rank - 1]
    return _transform(plan, expr(x.pick(order)), length, bool(inverse), bool(onesided)).unpick(order)


@operator("STFT", FLOATS, recipe="one unbroken product in float64, rounded to the tensor's type")
def short_time_fourier(
    plan: Plan,
    signal: Tensor,
    frame_step: Ints,
    window: Tensor | None = None,
    frame_length: Ints | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    signal = signal.split([*signal.shape, 1]) if signal.rank == 2 else signal  # As torch exports it.
    require(signal.rank == 3 and len(frame_step) == 1 and frame_step[0] > 0, "it needs [batch, time, parts] and a step")
    (batch, size, parts), (across, along, within) = signal.shape, signal.strides
    length = frame_length[0] if frame_length else window.size if window else size
    require(0 < length <= size, f"a frame of {length} does not fit a signal of {size}")
    count = (size - length) // frame_step[0] + 1
    frames = expr(signal.view([batch, count, length, parts], [across, along * frame_step[0], along, within]))
    return _transform(
        plan, frames * expr(reshape(plan, window, [length, 1])) if window else frames, length, False, bool(onesided)
    )


@operator("MelWeightMatrix", recipe="ONNX's triangles, worked out in float64")
def mel_weights(
    plan: Plan,
    bands: Ints,
    dft_length: Ints,
    sample_rate: Ints,
    lowest: Tensor,
    highest: Tensor,
    *,
    output_datatype: int = 1,
) -> Tensor:
    require(len(bands) == len(dft_length) == len(sample_rate) == 1, "the sizes must be scalars")
    low, high = ((expr(edge.split(())).cast(FLOAT64) / 700).map(float64.log1p) for edge in (lowest, highest))
    mels = expr(arange(plan, bands[0] + 2)).cast(FLOAT64) * ((high - low) / (bands[0] + 2)) + low
    edges = evaluate(plan, (mels.map(float64.expm1) * 700 * (dft_length[0] + 1) / sample_rate[0]).map(formulas.floor))
    left, centre, right = (expr(edges.narrow(0, shift, bands[0])) for shift in range(3))
    at = expr(arange(plan, dft_length[0] // 2 + 1, 0, 2)).cast(FLOAT64)
    slope = where(at < centre, (at - left) / (centre - left), (right - at) / (right - centre))
    weights = where(at.equals(centre), at.like(1), where((at > left) & (at < right), slope, 0))
    return evaluate(plan, weights.cast(DTYPE_OF_NUMBER[output_datatype]))
