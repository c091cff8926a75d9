"""The float64 elementary functions: their bytes, their special cases and their accuracy, in float32 too."""

import math

import mpmath
import numpy as np
import pytest

from atc_det.runtime.kernels.maths import float64
from tests.oracle import functions64 as oracle
from tests.runtime.kernels.float32_errors import every_float32, worst_float32_error
from tests.runtime.kernels.lanes import apply_formula

INF, NAN, PI = math.inf, math.nan, math.pi
MAX, TINY = float(np.finfo(np.float64).max), 2.0**-1074

BOUNDS = dict.fromkeys(float64.__all__, 1) | {"erf": 2, "power": 2, "softplus": 2, "tan": 2}
REFERENCES = {
    "sigmoid": lambda x: 1 / (1 + mpmath.exp(-x)),
    "softplus": lambda x: max(x, 0) + mpmath.log1p(mpmath.exp(-min(abs(x), 1e4))),
}
SERVE_FLOAT32 = ["tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"]

# Where a recipe changes branch, or its result overflows, underflows or saturates.
BOUNDARIES = [2.0**n for n in (-1022, -54, -27, 0, 30, 53, 60, 512)] + [6, 20, 40, 750]
BOUNDARIES += [0.5**0.5, 2**0.5, 1 - 0.5**0.5, 2**0.5 - 1, PI / 4, oracle.SLOPE, 1 / oracle.SLOPE]
BOUNDARIES += [side / math.hypot(1, oracle.SLOPE) for side in (1, oracle.SLOPE)]
BOUNDARIES += [math.log(2) * n for n in (0.5, 27.5, 54, 60.5, 1022, 1024, 1025, 1074, 1075)]
# Values very near a multiple of pi/2. No float64 is nearer than the last.
HARD = [PI / 2, PI, 29 * PI / 2, 9206271 * PI / 2, 6381956970095103 * 2.0**798, 6381956970095103 * 2.0**797]
HARD += [2.7721355523334443]  # Where softplus errs most.

all_functions = pytest.mark.parametrize("name", BOUNDS)
float32_functions = pytest.mark.parametrize("name", SERVE_FLOAT32)


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def apply(name, *arguments):
    return apply_formula(getattr(float64, name), *map(np.float64, arguments))


def from_bits(patterns):
    return np.asarray(patterns, np.int64).view(np.float64)


def with_negatives(values):
    return np.concatenate([values, np.negative(values)])


def around(centres, reach):
    return with_negatives(from_bits(np.float64(centres).view(np.int64)[:, None] + np.arange(-reach, reach + 1)).ravel())


def special_values():
    nans = from_bits([0x7FF8 << 48, (0x7FF0 << 48) + 1, 2**63 - 1])
    return with_negatives(np.concatenate([[0, TINY, 0.5, 1, 1.5, 2, 3, 4, 2**52 + 1, 2**53, MAX, INF], nans]))


def special_pairs():
    return [grid.ravel() for grid in np.meshgrid(special_values(), special_values())]


def sample(name, count):
    """Arguments of every size, of ordinary sizes and near one. Exponents spread powers over the whole range."""
    rng = np.random.default_rng(1)
    kinds = [
        from_bits(rng.integers(1, 0x7FF0 << 48, count)),
        2 ** rng.uniform(-60, 35, count),
        1 + rng.uniform(-1, 1, count) * 2 ** rng.uniform(-52, 0, count),
        *(rng.uniform(0, top, count) for top in (1, 2, 8, 750)),
    ]
    x, sign = np.choose(rng.integers(0, len(kinds), count), kinds), rng.choice([-1, 1], count)
    if name != "power":
        return [sign * x]
    x = np.where(rng.random(count) < 0.2, rng.uniform(1.35, 1.45, count), x)  # Where the logarithm is least precise.
    y = rng.uniform(-750, 712, count) / np.where(x == 1, 1, np.log(x))
    y = np.where(rng.random(count) < 0.3, np.rint(y), y)
    y = np.where(rng.random(count) < 0.1, rng.integers(-4, 5, count), y)
    return [np.where(y == np.rint(y), sign * x, x), y]


def varied_arguments(name):
    edges = special_pairs() if name == "power" else [np.concatenate([special_values(), around(BOUNDARIES + HARD, 1)])]
    return list(np.concatenate([edges, sample(name, 400)], axis=1))


def assert_same_bytes(actual, expected):
    """Any NaN equals any other."""
    np.testing.assert_array_equal(*(np.where(np.isnan(x), NAN, x).view(np.int64) for x in (actual, expected)))


def error_of(name, result, arguments):
    if name in ("exp", "expm1", "sigmoid", "sinh", "cosh", "tanh"):
        arguments = [min(max(arguments[0], -1e4), 1e4)]  # Nothing changes further out, where mpmath is slow.
    true = (REFERENCES.get(name) or getattr(mpmath, name))(*map(mpmath.mpf, arguments))
    if isinstance(true, mpmath.mpc) or math.isnan(result):
        return 0.0 if isinstance(true, mpmath.mpc) and math.isnan(result) else INF
    # Infinity counts as the number after the largest float64.
    true, result = (mpmath.mpf(min(max(x, -(2**1024)), 2**1024)) for x in (true, result))
    _, exponent = mpmath.frexp(min(max(abs(true), 2.0**-1022), MAX))
    return float(mpmath.ldexp(abs(result - true), 53 - exponent))


def worst_error(name, count, reach):
    """The largest error in ULP, and the arguments that have it."""
    columns = sample(name, count)
    if name != "power":
        columns = [np.concatenate([*columns, around(BOUNDARIES + HARD, reach), with_negatives([TINY, MAX])])]
    rows = np.transpose([apply(name, *columns), *columns]).tolist()
    with mpmath.workprec(160):
        return max((error_of(name, result, arguments), arguments) for result, *arguments in rows)


def worst_error_in_float32(name, stride):
    return worst_float32_error(lambda x: np.float32(apply(name, x)), getattr(np, name), every_float32(stride))


@all_functions
def test_bytes_equal_the_oracle(name):
    arguments = varied_arguments(name)
    expected = list(map(getattr(oracle, name), *(x.tolist() for x in arguments)))
    assert_same_bytes(apply(name, *arguments), expected)


@all_functions
def test_bytes_ignore_lane_and_neighbours(name):
    arguments = varied_arguments(name)
    expected = apply(name, *arguments)
    # Each value is tried alone in every SIMD lane, so that no neighbour forces a slow path.
    for order in (np.arange(expected.size).repeat(16), np.random.default_rng(2).permutation(expected.size)):
        assert_same_bytes(apply(name, *(x[order] for x in arguments)), expected[order])


def odd(*cases):
    cases = [(0.0, 0.0), (TINY, TINY), *cases]
    return cases + [(-float(x), -float(y)) for x, y in cases]


SPECIAL_CASES = {
    "exp": [(0, 1), (-0.0, 1), (710, INF), (MAX, INF), (INF, INF), (-745, TINY), (-746, 0), (-MAX, 0), (-INF, 0)],
    "expm1": [*odd(), (710, INF), (INF, INF), (-40, -1), (-INF, -1)],
    "sigmoid": [(0, 0.5), (-0.0, 0.5), (40, 1), (INF, 1), (-745, TINY), (-746, 0), (-MAX, 0), (-INF, 0)],
    "softplus": [(0, math.log(2)), (100, 100), (MAX, MAX), (INF, INF), (-745, TINY), (-746, 0), (-INF, 0)],
    "log": [(1, 0), (0, -INF), (-0.0, -INF), (INF, INF), (-TINY, NAN), (-1, NAN), (-INF, NAN)],
    "log1p": [*odd(), (-1, -INF), (INF, INF), (-1 - 2.0**-52, NAN), (-MAX, NAN), (-INF, NAN)],
    "erf": odd((6, 1), (MAX, 1), (INF, 1)),
    "sin": odd((PI / 2, 1), (INF, NAN)),
    "cos": [(0, 1), (-0.0, 1), (PI, -1), (INF, NAN), (-INF, NAN)],
    "tan": odd((INF, NAN)),
    "asin": odd((1, PI / 2), (1 + 2.0**-52, NAN), (MAX, NAN), (INF, NAN)),
    "acos": [(1, 0), (0, PI / 2), (-0.0, PI / 2), (-1, PI), (1 + 2.0**-52, NAN), (INF, NAN), (-INF, NAN)],
    "atan": odd((1, PI / 4), (MAX, PI / 2), (INF, PI / 2)),
    "sinh": odd((711, INF), (INF, INF)),
    "cosh": [(0, 1), (-0.0, 1), (-711, INF), (INF, INF), (-INF, INF)],
    "tanh": odd((20, 1), (MAX, 1), (INF, 1)),
    "asinh": odd((INF, INF)),
    "acosh": [(1, 0), (INF, INF), (1 - 2.0**-53, NAN), (0, NAN), (-MAX, NAN), (-INF, NAN)],
    "atanh": odd((1, INF), (1 + 2.0**-52, NAN), (MAX, NAN), (INF, NAN)),
}


@pytest.mark.parametrize("name", [name for name in BOUNDS if name != "power"])
def test_special_cases(name):
    x, expected = np.float64([*SPECIAL_CASES[name], (NAN, NAN), (-NAN, NAN)]).T
    assert_same_bytes(apply(name, x), expected)


@pytest.mark.parametrize(("name", "lowest"), [("tanh", -1), ("erf", -1), ("sigmoid", 0), ("sin", -1), ("cos", -1)])
def test_results_stay_in_range(name, lowest):
    results = apply(name, with_negatives(np.arange(1 << 21) * (PI / 8192)))
    assert (results.min(), results.max()) == (lowest, 1)


def test_power_has_the_special_cases_of_c():
    x, y = special_pairs()
    # The C library's pow, one value at a time. NaNs are made quiet, because C leaves the others undefined.
    expected = np.float64([(a * 1) ** (b * 1) for a, b in zip(x, y, strict=True)])
    special = ~np.isfinite(expected) | np.isin(abs(expected), [0, 1])
    assert_same_bytes(apply("power", x, y)[special], expected[special])


def test_small_exponents_are_products():
    (x,) = varied_arguments("exp")
    for exponent, expected in {0: np.ones_like(x), 1: x, 2: x * x, 3: (x * x) * x}.items():
        assert_same_bytes(apply("power", x, exponent), expected)


def test_representable_powers_are_exact():
    cases = [(2, n, 2.0**n) for n in range(-1074, 1024)] + [(10, n, 10**n) for n in range(23)]
    cases += [(base, n, base**n) for base in range(-2000, 2001) for n in range(54) if abs(base**n) <= 2**53]
    cases += [(root**2, n / 2, root**n) for root in range(1, 10000) for n in (1, 3, 5, 7) if root**n <= 2**53]
    x, y, expected = np.float64(cases).T
    assert_same_bytes(apply("power", x, y), expected)


@all_functions
def test_error_bound_on_a_sample(name):
    error, arguments = worst_error(name, 2000, 4)
    assert error <= BOUNDS[name], arguments


@pytest.mark.sweep
@all_functions
def test_error_bound_on_a_large_sample(name, capsys):
    error, arguments = worst_error(name, 200_000, 64)
    with capsys.disabled():
        print(f"\n{name} in float64: {error:.4f} ULP at {arguments}")
    assert error <= BOUNDS[name], arguments


@float32_functions
def test_float32_error_bound_on_a_sample(name):
    error, arguments = worst_error_in_float32(name, 4093)
    assert error <= 1, arguments


@pytest.mark.sweep
@float32_functions
def test_float32_error_bound_everywhere(name, capsys):
    error, arguments = worst_error_in_float32(name, 1)
    with capsys.disabled():
        print(f"\n{name}: {error:.4f} ULP at {arguments}")
    assert error <= 1, arguments
