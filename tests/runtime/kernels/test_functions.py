"""The elementary functions: their bytes, their special cases and their accuracy."""

import math
from fractions import Fraction
from functools import partial

import mpmath
import numba
import numpy as np
import pytest

from atc_det.runtime.kernels.maths.error_function import erf
from atc_det.runtime.kernels.maths.exponential import exp, expm1, sigmoid, softplus, tanh
from atc_det.runtime.kernels.maths.logarithm import log, log1p
from atc_det.runtime.kernels.maths.power import power
from atc_det.runtime.kernels.maths.trigonometry import cos, sin
from tests.oracle import functions as oracle
from tests.oracle.ieee import fma32, round32
from tests.runtime.kernels.float32_errors import CHUNK, every_float32, from_bits, worst_float32_error
from tests.runtime.kernels.lanes import apply_formula

INF, NAN = math.inf, math.nan
MAX, TINY = float(np.finfo(np.float32).max), 2.0**-149


@numba.vectorize
def true_erf(x):
    return math.erf(x)


REFERENCES = {
    exp: np.exp,
    expm1: np.expm1,
    tanh: np.tanh,
    sigmoid: lambda x: 1 / (1 + np.exp(-x)),
    softplus: lambda x: np.logaddexp(0, x),
    log: np.log,
    log1p: np.log1p,
    erf: true_erf,
    sin: np.sin,
    cos: np.cos,
    power: np.power,
}
BOUNDS = {exp: 2, expm1: 1, tanh: 2, sigmoid: 2, softplus: 1, log: 2, log1p: 2, erf: 2, sin: 1, cos: 1, power: 2}

# Where a recipe changes branch, or its result overflows, underflows or saturates.
BOUNDARIES = [2.0**-126, 2.0**-24, 0.5**0.5, 2**0.5, 1 - 0.5**0.5, 2**0.5 - 1, math.log(2) / 2, 0.625, 1, 4, 10, 20]
BOUNDARIES += [math.log(2) * n for n in (24, 25, 126, 128, 149, 150, 200)] + [89, 104, 2.0**24, 2.0**30]
# Where the errors are largest, and float32 values that lie very near a multiple of pi/2.
HARD = [5.848642, 0.63000596, 1.0091308, 1.1036048, 1.2743293, 0.2743293, math.pi / 2, math.pi, 252.89821]
HARD += [16367173 * 2.0**72, 16367173 * 2.0**73]

unary_functions = pytest.mark.parametrize("function", [f for f in BOUNDS if f is not power], ids=lambda f: f.__name__)
all_functions = pytest.mark.parametrize("function", BOUNDS, ids=lambda f: f.__name__)


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def with_negatives(values):
    values = np.float32(values)
    return np.concatenate([values, -values])


def around(centres, reach):
    return from_bits(with_negatives(centres).view(np.uint32)[:, None] + np.arange(-reach, reach + 1)).ravel()


def special_values():
    nans = from_bits([0x7FC00000, 0x7F800001, 0x7FFFFFFF, 0x7FC00155])
    numbers = np.float32([0, TINY, 0.5, 1, 1.5, 2, 3, 4, 5, 2**23 + 1, 2**24, MAX, INF])
    return with_negatives(np.concatenate([numbers, nans]))


def power_sample(seed, count):
    """Bases of every size and near one, with exponents that spread the results over the whole range."""
    rng = np.random.default_rng(seed)
    near_one = np.float32(1 + rng.uniform(-1, 1, count) * 2 ** rng.uniform(-24, 0, count))
    x = np.where(rng.random(count) < 0.5, from_bits(rng.integers(1, 0x7F800000, count)), near_one)
    y = np.float32(rng.uniform(-152, 130, count) / np.log2(np.float64(x)))
    y = np.where(rng.random(count) < 0.3, np.rint(y), y)
    y = np.where(rng.random(count) < 0.1, np.float32(rng.integers(-4, 5, count)), y)
    return np.where((y == np.rint(y)) & (rng.random(count) < 0.5), -x, x), y


def special_pairs():
    return [grid.ravel() for grid in np.meshgrid(special_values(), special_values())]


def varied_arguments(function):
    rng = np.random.default_rng(1)
    if function is power:
        patterns = from_bits(rng.integers(0, 2**32, (2, 500)))
        return list(np.concatenate([special_pairs(), patterns, power_sample(1, 2000)], axis=1))
    ordinary = with_negatives(2 ** rng.uniform(-6, 7, 600))
    patterns = from_bits(rng.integers(0, 2**32, 1000))
    return [np.concatenate([special_values(), around(BOUNDARIES + HARD, 3), ordinary, patterns])]


def assert_same_bytes(actual, expected):
    """Any NaN equals any other."""
    patterns = [np.where(np.isnan(x), np.float32(NAN), np.float32(x)).view(np.uint32) for x in (actual, expected)]
    np.testing.assert_array_equal(*patterns)


def worst_error(function, batches):
    return worst_float32_error(partial(apply_formula, function), REFERENCES[function], batches)


@all_functions
def test_bytes_equal_the_oracle(function):
    arguments = varied_arguments(function)
    expected = list(map(getattr(oracle, function.__name__), *arguments))
    assert {type(value) for value in expected} == {np.float32}
    assert_same_bytes(apply_formula(function, *arguments), expected)


@all_functions
def test_bytes_ignore_lane_and_neighbours(function):
    arguments = varied_arguments(function)
    expected = apply_formula(function, *arguments)
    # Each value is tried alone in every SIMD lane, so that no neighbour forces a slow path.
    orders = [np.arange(expected.size).repeat(16)]
    orders += [np.random.default_rng(seed).permutation(expected.size) for seed in range(8)]
    for order in orders:
        assert_same_bytes(apply_formula(function, *(x[order] for x in arguments)), expected[order])


@all_functions
def test_bytes_are_the_same_in_a_tail(function):
    arguments = varied_arguments(function)
    expected = apply_formula(function, *arguments)
    for start in range(0, expected.size, 8):
        part = slice(start, start + 1 + start % 15)
        assert_same_bytes(apply_formula(function, *(x[part] for x in arguments)), expected[part])


SPECIAL_CASES = {
    exp: [(0, 1), (-0.0, 1), (INF, INF), (MAX, INF), (89, INF), (-103.5, TINY), (-1e4, 0), (-MAX, 0), (-INF, 0)],
    expm1: [(0, 0), (-0.0, -0.0), (TINY, TINY), (INF, INF), (89, INF), (-20, -1), (-INF, -1)],
    tanh: [(0, 0), (-0.0, -0.0), (TINY, TINY), (10, 1), (MAX, 1), (INF, 1), (-10, -1), (-INF, -1)],
    sigmoid: [(0, 0.5), (-0.0, 0.5), (20, 1), (INF, 1), (-103.5, TINY), (-1e4, 0), (-MAX, 0), (-INF, 0)],
    softplus: [(0, math.log(2)), (100, 100), (MAX, MAX), (INF, INF), (-103.5, TINY), (-1e4, 0), (-INF, 0)],
    log: [(1, 0), (0, -INF), (-0.0, -INF), (INF, INF), (-TINY, NAN), (-1, NAN), (-INF, NAN)],
    log1p: [(0, 0), (-0.0, -0.0), (-TINY, -TINY), (-1, -INF), (INF, INF), (-1.0000001, NAN), (-INF, NAN)],
    erf: [(0, 0), (-0.0, -0.0), (4, 1), (MAX, 1), (INF, 1), (-4, -1), (-INF, -1)],
    sin: [(0, 0), (-0.0, -0.0), (-TINY, -TINY), (math.pi / 2, 1), (INF, NAN), (-INF, NAN)],
    cos: [(0, 1), (-0.0, 1), (math.pi, -1), (INF, NAN), (-INF, NAN)],
}


@unary_functions
def test_special_cases(function):
    x, expected = np.float32([*SPECIAL_CASES[function], (NAN, NAN), (-NAN, NAN)]).T
    assert_same_bytes(apply_formula(function, x), expected)


@pytest.mark.parametrize(("function", "lowest"), [(tanh, -1), (erf, -1), (sigmoid, 0), (sin, -1), (cos, -1)])
def test_results_stay_in_range(function, lowest):
    results = apply_formula(function, with_negatives(np.linspace(0, 110, 1 << 21)))
    assert (results.min(), results.max()) == (lowest, 1)


def test_power_has_the_special_cases_of_c():
    x, y = special_pairs()
    # The C library's pow, one value at a time. NaNs are made quiet, because C leaves the others undefined.
    expected = np.float32([(np.float64(a) * 1) ** (np.float64(b) * 1) for a, b in zip(x, y, strict=True)])
    special = ~np.isfinite(expected) | np.isin(abs(expected), [0, 1])
    assert_same_bytes(apply_formula(power, x, y)[special], expected[special])


def test_small_exponents_are_products():
    (x,) = varied_arguments(exp)
    for exponent, expected in {0: np.ones_like(x), 1: x, 2: x * x, 3: (x * x) * x}.items():
        assert_same_bytes(apply_formula(power, x, np.float32(exponent)), expected)


def test_representable_powers_are_exact():
    cases = [(2, n, 2.0**n) for n in range(-149, 128)]
    cases += [(base, n, base**n) for base in range(-64, 65) for n in range(25) if abs(base**n) <= 2**24]
    cases += [(root**2, n / 2, root**n) for root in range(1, 4097) for n in (1, 3, 5) if root**n <= 2**24]
    x, y, expected = np.float32(cases).T
    assert_same_bytes(apply_formula(power, x, y), expected)


@unary_functions
def test_error_bound_on_a_sample(function):
    error, arguments = worst_error(function, [*every_float32(1021), [around(BOUNDARIES + HARD, 4096)]])
    assert error <= BOUNDS[function], arguments


def test_error_bound_of_power_on_a_sample():
    error, arguments = worst_error(power, (power_sample(seed, CHUNK) for seed in range(32)))
    assert error <= BOUNDS[power], arguments


@pytest.mark.sweep
@all_functions
def test_error_bound_everywhere(function, capsys):
    batches = (power_sample(seed, CHUNK) for seed in range(1 << 14)) if function is power else every_float32(1)
    error, arguments = worst_error(function, batches)
    with capsys.disabled():
        print(f"\n{function.__name__}: {error:.4f} ULP at {arguments}")
    assert error <= BOUNDS[function], arguments


def test_the_digits_of_inverse_pi_are_right():
    with mpmath.workprec(300):
        digits = [int(2 ** (28 * place) / mpmath.pi) % 2**28 for place in range(1, 8)]
    assert digits == oracle.INVERSE_PI_DIGITS


def test_the_oracle_rounds_like_the_processor():
    rng = np.random.default_rng(2)
    ties = [1 + 2.0**-24, 1 + 3 * 2.0**-24, TINY / 2, 3 * TINY / 2, MAX + 2.0**103, MAX + 2.0**102]
    values = np.concatenate([ties, 2 ** rng.uniform(-155, 130, 1000)])
    values = np.concatenate([values, -values])
    assert_same_bytes([round32(Fraction(value)) for value in values], np.float32(values))


@pytest.mark.parametrize(
    ("a", "b", "c", "expected"),
    [
        (1 + 2.0**-12, 1 + 2.0**-12, TINY, 1 + 2.0**-11 + 2.0**-23),  # Rounding to float64 first makes this a tie.
        (MAX, 2, -MAX, MAX),
        (MAX, MAX, -INF, -INF),
        (INF, 1, -INF, NAN),
        (INF, 0, 1, NAN),
        (1, 1, NAN, NAN),
        (-1, 1, 1, 0),
        (-0.0, 1, 0, 0),
        (-0.0, 1, -0.0, -0.0),
        (-TINY, TINY, 0, -0.0),
    ],
)
def test_the_oracle_fuses_multiply_and_add(a, b, c, expected):
    assert_same_bytes(fma32(*np.float32([a, b, c])), expected)
