"""Formulas that do two steps in one trip through a tile. Each step keeps its own rounding."""

from collections.abc import Callable
from typing import Any

from atc_det.runtime.kernels.formulas import add, divide, multiply, rectify
from atc_det.runtime.kernels.maths.error_function import erf
from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.primitives import Vec


@inlined
def sum_plus(a: Vec, b: Vec, c: Vec) -> Vec:
    return a + b + c


@inlined
def product_plus(a: Vec, b: Vec, c: Vec) -> Vec:
    return a * b + c


@inlined
def quotient_plus(a: Vec, b: Vec, c: Vec) -> Vec:
    return a / b + c


@inlined
def product_times(a: Vec, b: Vec, c: Vec) -> Vec:
    return a * b * c


@inlined
def rectified_sum(a: Vec, b: Vec) -> Vec:
    return rectify(a + b)


@inlined
def rectified_sum_plus(a: Vec, b: Vec, c: Vec) -> Vec:
    return rectify(a + b + c)


@inlined
def erf_of_quotient(a: Vec, b: Vec) -> Vec:
    return erf(a / b)


@inlined
def erf_of_quotient_plus(a: Vec, b: Vec, c: Vec) -> Vec:
    return erf(a / b) + c


# By the outer formula and the one that makes its argument. The inner one's arguments come first.
COMBINED: dict[tuple[Callable[..., Any] | None, Callable[..., Any] | None], Callable[..., Any]] = {
    (add, add): sum_plus,
    (add, multiply): product_plus,
    (add, divide): quotient_plus,
    (multiply, multiply): product_times,
    (rectify, add): rectified_sum,
    (rectify, sum_plus): rectified_sum_plus,
    (erf, divide): erf_of_quotient,
    (add, erf_of_quotient): erf_of_quotient_plus,
}
