"""The error function."""

from atc_det.runtime.kernels.maths.float64.exponential import exp
from atc_det.runtime.kernels.maths.polynomial import polynomial
from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import copysign, fabs, fma, where

_ERF_NEAR = (
    5.957176147748911e-11,
    -1.1372848856791674e-09,
    1.4659775274047436e-08,
    -1.6350312701054695e-07,
    1.6461000484121368e-06,
    -1.4925595266831182e-05,
    0.0001205533111164271,
    -0.000854832698083379,
    0.0052239776248180145,
    -0.026866170645076792,
    0.11283791670954879,
    -0.3761263890318375,
    0.1283791670955126,
)
_ERF_FAR = (
    -0.00013370373313357792,
    0.0005952267460269449,
    -0.0008296844986577174,
    0.00011178601618009611,
    -0.00015691643826090383,
    0.0021046205932869324,
    0.00030965799717252204,
    -0.008413846958328527,
    -0.002174843730691011,
    0.042641057774297796,
    -0.02237156468946157,
    -0.22394682695769239,
    0.7239166810067448,
    -1.223484107476991,
    1.3770969228149053,
    -1.092848059135594,
    0.427583576155807,
)


@inlined
def erf(x: Vec) -> Vec:
    """The error function, never outside [-1, 1]."""
    a = fabs(x)
    a = where(a > 6.0, 6.0, a)
    square = a * a
    near = fma(polynomial(square, _ERF_NEAR), a, a)
    far = fma(-exp(-square), polynomial((a - 1.0) / (a + 3.0), _ERF_FAR), 1.0)
    return copysign(where(a < 1.0, near, far), x)
