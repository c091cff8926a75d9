"""The error function. docs/functions.md fixes every operation here."""

from atc_det.runtime.kernels.maths.polynomial import polynomial
from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import copysign, fabs, fma, where

_ERF_NEAR = (
    7.806903886375949e-05,
    -0.0007997853099368513,
    0.005187162198126316,
    -0.026853347197175026,
    0.11283578723669052,
    -0.3761262595653534,
    0.12837916612625122,
)
_ERF_FAR = (
    -2.4992959879455157e-05,
    2.1705922335968353e-05,
    0.0013284701853990555,
    -0.005492628552019596,
    -0.003728428389877081,
    0.05080987140536308,
    0.0043242271058261395,
    -0.4154854118824005,
    0.629769504070282,
)


@inlined
def erf(x: Vec) -> Vec:
    """The error function within 2 ULP, never outside [-1, 1]."""
    a = fabs(x)
    a = where(a > 4.0, 4.0, a)
    near = fma(polynomial(a * a, _ERF_NEAR), a, a)
    # The fourth root of 1 - erf is gentle enough for a short polynomial, which saves an exponential.
    root = polynomial(a - 1.0, _ERF_FAR)
    square = root * root
    return copysign(where(a < 1.0, near, fma(-square, square, 1.0)), x)
