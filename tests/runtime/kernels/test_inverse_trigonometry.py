"""float32's arcsine, arccosine and arctangent give the bytes of the float64 functions that define them."""

import numpy as np
import pytest

from atc_det.runtime.kernels.maths import float32, float64
from tests.runtime.kernels.float32_errors import every_float32, from_bits
from tests.runtime.kernels.lanes import apply_formula
from tests.support import assert_same_bytes

inverse_functions = pytest.mark.parametrize("name", ["asin", "acos", "atan"])


def assert_is_rounded_from_float64(name, x):
    with np.errstate(all="ignore"):
        expected = np.float32(apply_formula(getattr(float64, name), np.float64(x)))
    actual = apply_formula(getattr(float32, name), x)
    assert_same_bytes(*(np.where(np.isnan(y), np.float32(np.nan), y) for y in (actual, expected)))


@inverse_functions
def test_inverse_functions_are_rounded_from_float64(name):
    """Enough arguments that the estimate alone would round several wrongly."""
    ordinary = np.random.default_rng(0).uniform(-1, 1, 1 << 20).astype(np.float32)
    edges = np.float32([0, 0.4143, 0.5, 1, 1 / 0.4143, np.inf]).view(np.uint32)[:, None] + np.arange(-20, 20)
    for x in ordinary, 1 / ordinary, from_bits(edges), -from_bits(edges), *next(every_float32(1 << 16)):
        assert_is_rounded_from_float64(name, x)


@pytest.mark.sweep
@inverse_functions
def test_inverse_functions_are_rounded_from_float64_everywhere(name):
    for (x,) in every_float32(1):
        assert_is_rounded_from_float64(name, x)
