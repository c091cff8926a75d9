"""Fourier transforms and the mel filter bank."""

from atc_det.runtime.errors import require
from atc_det.runtime.ir.element_types import DTYPE_OF_NUMBER, FLOATS
from atc_det.runtime.ir.numerics import Numerics
from atc_det.runtime.kernels.interface.names import float64, formulas
from atc_det.runtime.operators.registry import Ints, operator, require_one_type
from atc_det.runtime.planning.evaluation import arange, evaluate, reshape
from atc_det.runtime.planning.expressions import expr, where
from atc_det.runtime.planning.fourier import transform
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.sizes import minimum
from atc_det.runtime.planning.tensor import FLOAT64, Tensor


@operator("DFT", FLOATS, recipe="{transform} in float64, rounded to the tensor's type")
def fourier(
    plan: Plan,
    x: Tensor,
    dft_length: Ints | None = None,
    axis: Ints | int | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
    opset: int,
    numerics: Numerics,
) -> Tensor:
    along = x.axis(axis if isinstance(axis, int) else int(axis[0]) if axis else 1 if opset < 20 else -2)
    require(along < x.rank - 1, "the last axis is no signal")
    length = dft_length[0] if dft_length else 2 * (x.shape[along] - 1) if inverse and onesided else x.shape[along]
    return transform(plan, x, along, length, numerics, inverse=bool(inverse), onesided=bool(onesided))


@operator("STFT", FLOATS, recipe="{transform} in float64, rounded to the tensor's type")
def short_time_fourier(
    plan: Plan,
    signal: Tensor,
    frame_step: Ints,
    window: Tensor | None = None,
    frame_length: Ints | None = None,
    *,
    onesided: int = 1,
    numerics: Numerics,
) -> Tensor:
    signal = signal.split([*signal.shape, 1]) if signal.rank == 2 else signal  # As torch exports it.
    require(signal.rank == 3 and len(frame_step) == 1 and frame_step[0] > 0, "it needs [batch, time, parts] and a step")
    require_one_type(signal, window)
    (batch, size, parts), (across, along, within) = signal.shape, signal.strides
    length = frame_length[0] if frame_length else window.size if window else size
    require(0 < length <= size, f"a frame of {length} does not fit a signal of {size}")
    step = minimum(frame_step[0], size)  # Any longer one gives the same single frame, and could overflow a stride.
    frames = signal.view([batch, (size - length) // step + 1, length, parts], [across, along * step, along, within])
    window = reshape(plan, window, [length]) if window else None
    return transform(plan, frames, 2, length, numerics, onesided=bool(onesided), window=window)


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
