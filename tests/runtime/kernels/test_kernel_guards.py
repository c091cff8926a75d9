"""A kernel is refused when its result could depend on a library, or when it could fail without saying so."""

import math

import numpy as np
import pytest

from atc_det.runtime.kernels.native import jit

FLOATS = (np.dtype(np.float64),)


@jit.compiled
def may_raise(task, scratch, x):
    if x[0] < 0:
        raise ValueError
    return 0


@jit.compiled
def is_exact(task, scratch, x):
    x[0] = x[0] / x[1]
    return 0


@pytest.mark.parametrize("name", ["sin", "cos", "tan", "asin", "tanh", "exp", "expm1", "log", "log2", "log10", "erf"])
def test_a_kernel_that_calls_the_library_is_refused(name):
    function = getattr(math, name)

    @jit.compiled
    def kernel(task, scratch, x):
        x[0] = function(x[0])
        return 0

    with pytest.raises(TypeError, match=f"a kernel may not call .*{name}"):
        jit.object_code(kernel, FLOATS, "entry")


def test_a_kernel_that_may_raise_is_refused():
    with pytest.raises(TypeError, match="raise_exception"):
        jit.object_code(may_raise, FLOATS, "entry")


def test_an_exact_kernel_is_compiled():
    assert b"entry" in jit.object_code(is_exact, FLOATS, "entry")
