"""A size program gives Python's integers wherever its guards hold."""

import operator
from functools import reduce
from itertools import accumulate, pairwise

import numpy as np
import pytest

from atc_det.runtime.execution.eager import EagerPlan
from atc_det.runtime.execution.thread_pool import run_tape
from atc_det.runtime.kernels.interface import abi
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.sizes import ceil_div, is_one, maximum, minimum, same, value_of

OPERATIONS = [operator.add, operator.sub, operator.mul, operator.mul, operator.floordiv, operator.mod, ceil_div]
OPERATIONS += [minimum, maximum, min, max, lambda a, b: abs(a), lambda a, b: a if a == b else -b]


def symbols(*values):
    plan = Plan(1, EagerPlan())
    first = plan.sizes.allocate(len(values))
    return plan, [plan.sizes.variable(value, first + index) for index, value in enumerate(values)]


def evaluated(tape, values):
    frame = tape.frame.copy()
    frame[abi.HEADER_WORDS :][: len(values)] = values
    return frame[tape.results][1:].tolist() if run_tape(tape, frame) == abi.STOPPED else None


def calculation(seed, values):
    random, values = np.random.default_rng(seed), [*values, 1, 2, -3, 8]
    for _ in range(8):
        operation, (a, b) = OPERATIONS[random.integers(len(OPERATIONS))], random.integers(len(values), size=2)
        values.append(operation(values[a], values[b]))
    return values


def test_random_arithmetic():
    random, served = np.random.default_rng(0), 0
    for seed in range(1500):
        plan, sizes = symbols(*(present := random.integers(-2, 12, 3).tolist()))
        try:
            expected = calculation(seed, present)
        except ZeroDivisionError:
            continue
        results = calculation(seed, sizes)
        tape, equal = (
            plan.finish([], results),
            [(i, j) for i in range(15) for j in range(i) if same(results[i], results[j])],
        )
        assert [*map(value_of, results)] == evaluated(tape, present) == expected
        for other in random.integers(-2, 12, (10, 3)).tolist():
            if actual := evaluated(tape, other):
                assert actual == calculation(seed, other) and all(actual[i] == actual[j] for i, j in equal)
                served += 1
    assert served > 4000


def test_random_arithmetic_at_the_ends_of_int64():
    """Slice and Range take such numbers for "as far as it goes". A guard may fail there, but no value may be wrong."""
    random, served = np.random.default_rng(0), 0
    words = [-(2**63), 1 - 2**63, -(2**62), -1, 0, 1, 2, 3, 5, 7, 2**32, 2**62, 2**63 - 1]
    for seed in range(3000):
        present, constants = random.choice(words, (2, 3)).tolist()
        plan, sizes = symbols(*present)
        try:
            expected = calculation(seed, present + constants)
        except ZeroDivisionError:
            continue
        results = calculation(seed, sizes + constants)
        assert [*map(value_of, results)] == expected
        tape = plan.finish([], [x % 1009 for x in results])
        for other in [present, *random.choice(words, (5, 3)).tolist()]:
            if actual := evaluated(tape, other):
                assert actual == [x % 1009 for x in calculation(seed, other + constants)]
                served += 1
    assert served > 3000


def test_long_chains_of_sizes_take_no_recursion_and_linear_code():
    plan, sizes = symbols(*range(2000))
    tape = plan.finish([], [reduce(maximum, sizes), *accumulate(sizes)])
    other = list(range(4000, 0, -2))
    assert evaluated(tape, other) == [4000, *accumulate(other)] and len(tape.code) < 20 * len(sizes)

    _, sizes = symbols(*[3] * 2000)
    assert all(a == b for a, b in pairwise(sizes[::-1])) and same(sizes[-1], sizes[0])


def test_exact_parts_cancel():
    _, (batch, width) = symbols(1, 37)
    outputs = (width - 1) // 2 + 1
    assert batch * outputs * 384 // (32 * outputs * batch) == 12 and (width + 2 - 3) // 1 + 1 is width
    assert not is_one(batch) and not same(batch * width, width)
    assert batch == 1 and is_one(batch) and same(batch * width, width)


@pytest.mark.parametrize("read", [int, hash, float, range, np.int64, lambda x: [0] * x, lambda x: np.arange(3) * x])
def test_a_size_that_is_read_as_an_integer_is_guarded(read):
    plan, (size,) = symbols(5)
    read(size)
    tape = plan.finish([], [size])
    assert (evaluated(tape, [5]), evaluated(tape, [6])) == ([5], None)


def test_an_overflow_fails_like_a_guard():
    plan, (size,) = symbols(5)
    tape = plan.finish([], [size * size + 1])
    assert (evaluated(tape, [2**31]), evaluated(tape, [2**32])) == ([2**62 + 1], None)
