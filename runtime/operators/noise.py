"""The random operators. A value is a pure function of the RNG state, the node, the sample id and the coordinates."""

import math
import struct

from atc_det.runtime.errors import OperandError, SampleIdsError, require
from atc_det.runtime.ir.element_types import DTYPE_OF_NUMBER, FLOATS
from atc_det.runtime.kernels.interface.names import float64, formulas, philox, scans
from atc_det.runtime.operators.extents import require_shape
from atc_det.runtime.operators.reductions import Over, running_sum
from atc_det.runtime.operators.registry import Ints, Noise, Shaped, operator
from atc_det.runtime.planning.evaluation import arange, dense, evaluate
from atc_det.runtime.planning.expressions import Expr, expr, where
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.sizes import none_negative
from atc_det.runtime.planning.tensor import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    UINT64,
    DType,
    Tensor,
    constant,
    replaced,
)

_SOURCE = "from Philox4x32-10, keyed by the seed, stream, node, iteration, sample id and coordinates"


def _keys(plan: Plan, noise: Noise, seed: float | None, shape: Ints) -> Expr:
    """64 random bits for each element."""
    require(none_negative(shape), f"the shape {list(shape)} has a negative size")
    own_seed = 0 if seed is None else 1 + int.from_bytes(struct.pack("<d", seed), "little") % (2**64 - 1)
    require_shape(shape)
    key = expr(constant(0, UINT64)).map(philox.mix, noise.place).map(philox.mix, own_seed)
    for index in range(noise.rng_state.size):
        key = key.map(philox.mix, expr(noise.rng_state.at(0, index)))
    for axis, size in enumerate(shape):
        if axis == 0 and noise.sample_ids.size:
            if (count := noise.sample_ids.size) != size:
                raise OperandError(f"there are {count} sample_ids for {size} rows of noise", SampleIdsError)
            coordinates = noise.sample_ids.split(replaced((1,) * len(shape), 0, size))
        else:
            coordinates = arange(plan, size, axis, len(shape)).as_bits()
        key = expr(evaluate(plan, key)).map(philox.mix, expr(coordinates))
    return key


def _uniform(keys: Expr, dtype: DType = FLOAT64) -> Expr:
    """In [0, 1), with as many bits as the type holds."""
    precision = 53 if dtype == FLOAT64 else 24
    return keys.map(formulas.shift_right, 64 - precision).cast(INT64).cast(dtype) * 2.0**-precision


def _between(plan: Plan, keys: Expr, dtype: DType, low: float, high: float) -> Tensor:
    unit = _uniform(keys, FLOAT64 if dtype == FLOAT64 else FLOAT32).cast(FLOAT64)
    return evaluate(plan, (unit * (high - low) + low).cast(dtype))


def _normal(plan: Plan, keys: Expr, dtype: DType, mean: float, scale: float) -> Tensor:
    """Box and Muller's transform."""
    first, second = _uniform(keys), _uniform(keys.map(philox.mix, 0))
    radius = ((first.like(1) - first).map(float64.log) * -2).sqrt()
    return evaluate(plan, (radius * (second * math.tau).map(float64.cos) * scale + mean).cast(dtype))


@operator("RandomUniform", recipe=f"u * (high - low) + low, with u {_SOURCE}")
def uniform(
    plan: Plan,
    *,
    shape: Ints,
    dtype: int = 1,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
    noise: Noise,
) -> Tensor:
    return _between(plan, _keys(plan, noise, seed, shape), DTYPE_OF_NUMBER[dtype], low, high)


@operator("RandomUniformLike", recipe=f"u * (high - low) + low, with u {_SOURCE}")
def uniform_like(
    plan: Plan,
    x: Shaped,
    *,
    dtype: int = 0,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
    noise: Noise,
) -> Tensor:
    return _between(plan, _keys(plan, noise, seed, x.shape), DTYPE_OF_NUMBER.get(dtype, x.dtype), low, high)


@operator("RandomNormal", recipe=f"Box and Muller's transform of numbers {_SOURCE}")
def normal(
    plan: Plan,
    *,
    shape: Ints,
    dtype: int = 1,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    noise: Noise,
) -> Tensor:
    return _normal(plan, _keys(plan, noise, seed, shape), DTYPE_OF_NUMBER[dtype], mean, scale)


@operator("RandomNormalLike", recipe=f"Box and Muller's transform of numbers {_SOURCE}")
def normal_like(
    plan: Plan,
    x: Shaped,
    *,
    dtype: int = 0,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    noise: Noise,
) -> Tensor:
    return _normal(plan, _keys(plan, noise, seed, x.shape), DTYPE_OF_NUMBER.get(dtype, x.dtype), mean, scale)


@operator("Bernoulli", recipe=f"u < p, with u {_SOURCE}")
def bernoulli(plan: Plan, p: Tensor, *, dtype: int = 0, seed: float | None = None, noise: Noise) -> Tensor:
    is_one = _uniform(_keys(plan, noise, seed, p.shape)) < expr(p).cast(FLOAT64)
    return evaluate(plan, is_one.cast(DTYPE_OF_NUMBER.get(dtype, p.dtype)))


@operator("Multinomial", recipe=f"a search of the running sums of exp(x - max(x)), with numbers {_SOURCE}")
def multinomial(
    plan: Plan, x: Tensor, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None, noise: Noise
) -> Tensor:
    require(x.rank == 2 and x.shape[1] > 0, "the input must be [batch, classes]")
    (batch, classes), logits = x.shape, expr(x).cast(FLOAT64)
    weights = evaluate(plan, (logits - Over(plan, [1]).max(logits)).map(float64.exp))
    ends = dense(plan, running_sum(plan, weights, [1]))
    draws = _uniform(_keys(plan, noise, seed, [batch, sample_size])) * expr(ends.narrow(1, classes - 1, 1))
    passed = plan.empty([batch, sample_size], INT64)
    plan.call(scans.search, batch, passed, ends, classes, dense(plan, evaluate(plan, draws)), sample_size)
    return evaluate(plan, expr(passed).clip(0, classes - 1).cast(DTYPE_OF_NUMBER[dtype]))


@operator(
    "Dropout",
    FLOATS | {BOOL},
    recipe=f"in training, x * (1 / (1 - ratio)) where u >= ratio, with u {_SOURCE}",
    outputs=(1, 2),
)
def dropout(
    plan: Plan,
    x: Tensor,
    ratio: Tensor | None,
    training_mode: Tensor,
    *,
    seed: int | None = None,
    noise: Noise,
    outputs: int,
) -> list[Tensor]:
    """Only a Dropout that may be training gets here."""
    require(x.dtype in FLOATS, "the input must be floats")
    rate = where(expr(training_mode.split(())), expr(ratio.split(()) if ratio else constant(0.5)).cast(FLOAT64), 0)
    is_kept = evaluate(plan, _uniform(_keys(plan, noise, seed, x.shape)) >= rate)
    factor = (rate.like(1) / (rate.like(1) - rate)).cast(x.dtype)
    return [evaluate(plan, where(expr(is_kept), expr(x) * factor, 0)), is_kept][:outputs]
