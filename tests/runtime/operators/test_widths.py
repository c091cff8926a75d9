"""float64, float16 and bfloat16."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ml_dtypes import bfloat16
from onnx import helper

from tests.runtime.operators.checks import Node, assert_close_to_peer, assert_follows_oracle
from tests.runtime.operators.inputs import axes_of, generators, layouts, normal, one_of, shapes
from tests.support import assert_same_bytes, open_session, parse, run_node

LARGEST, SMALLEST = np.finfo(np.float64).max, 5e-324
halves = pytest.mark.parametrize("half", [np.float16, bfloat16])


@given(data=st.data(), shape=shapes(smallest=0), random=generators, layout=layouts)
def test_float64_sums_are_exact(data, shape, random, layout):
    exponents = data.draw(one_of((0, 1), (-1074, 1020), (-1080, -1020), (1015, 1022)))
    x = np.ldexp(random.standard_normal(shape), random.integers(*exponents, shape))
    x = np.concatenate([x, random.standard_normal(shape), -x]) if data.draw(st.booleans()) else x
    assert_follows_oracle(Node("ReduceSum", x, data.draw(axes_of(shape)), layout=layout))


@pytest.mark.parametrize(
    "terms",
    [
        [LARGEST, LARGEST, -LARGEST],
        [LARGEST, 2.0**970],
        [LARGEST, 2.0**970, -SMALLEST],
        [1, 2.0**-53],
        [-1, -(2.0**-53), -SMALLEST],
        [LARGEST, SMALLEST, -LARGEST],
        [np.inf, -LARGEST, -LARGEST],
        [np.inf, -np.inf],
        [np.nan, 1],
        [-0.0, -0.0],
    ],
)
def test_float64_sums_at_the_edges(terms):
    assert_follows_oracle(Node("ReduceSum", np.float64(terms)))


@pytest.mark.parametrize(
    ("op_type", "sizes", "options"),
    [
        ("MatMul", [(3, 300), (300, 5)], {}),
        ("Gemm", [(3, 300), (300, 5), 5], {"weights": [1], "alpha": 0.3}),
        ("Softmax", [(3, 17)], {}),
        ("LogSoftmax", [(3, 17)], {"axis": 0}),
        ("LayerNormalization", [(3, 17), 17, 17], {}),
        ("LpNormalization", [(3, 17)], {}),
        ("ReduceLogSumExp", [(3, 17)], {}),
    ],
)
@settings(max_examples=4)
@given(random=generators, layout=layouts)
def test_float64_follows_the_same_recipes(op_type, sizes, options, random, layout):
    node = Node(op_type, *map(random.standard_normal, sizes), layout=layout, **options)
    assert_follows_oracle(node)
    assert_close_to_peer(node)


def assert_casts_to(x, expected):
    y = run_node("Cast", [x], to=helper.np_dtype_to_tensor_dtype(expected.dtype))
    is_nan = expected != expected
    assert np.array_equal(y != y, is_nan)
    assert_same_bytes(y[~is_nan], expected[~is_nan])


@halves
@pytest.mark.parametrize("wide", [np.float32, np.float64])
@np.errstate(invalid="ignore")
def test_every_half_survives_a_cast_each_way(half, wide):
    x = np.arange(2**16, dtype=np.uint16).view(half)
    assert_casts_to(x, x.astype(wide))
    assert_casts_to(x.astype(wide), x)


@halves
@pytest.mark.parametrize("wide", [np.float32, np.float64])
def test_every_tie_rounds_once_to_even(half, wide):
    below = np.arange(np.array(np.inf, half).view(np.uint16), dtype=np.uint16)
    values = below.view(half).astype(np.float64)
    gaps = np.diff(values)
    ties = (values + np.append(gaps, gaps[-1]) / 2).astype(wide)
    x = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)])
    expected = np.concatenate([below, below + below % 2, below + 1]).view(half)
    assert_casts_to(np.append(x, -x), np.append(expected, -expected))


@halves
@pytest.mark.parametrize(
    ("between", "outputs", "is_rounded"),
    [("", "y", False), ("", "y, s", True), ("t = Transpose(s)", "y, t", True), ("t = Cast<to = 1>(s)", "y, t", True)],
)
def test_a_half_is_rounded_unless_only_arithmetic_reads_it(half, between, outputs, is_rounded):
    a, b = normal(np.random.default_rng(0), (2, 99)).astype(half)
    name = np.dtype(half).name
    model = parse(f"g ({name}[n] a, {name}[n] b) => ({outputs}) {{ s = Add(a, b)  {between}  y = Mul(s, b) }}")
    s = np.float32(a) + np.float32(b)
    expected = (np.float32(s.astype(half)) if is_rounded else s) * np.float32(b)
    assert_same_bytes(open_session(model).run(None, {"a": a, "b": b})[0], expected.astype(half))


@halves
@pytest.mark.parametrize(
    ("op_type", "sizes"),
    [("MatMul", [(3, 70), (70, 5)]), ("Softmax", [(3, 17)]), ("ConvTranspose", [(1, 2, 5), (2, 2, 3)])],
)
def test_16_bit_floats_are_computed_in_float32(half, op_type, sizes):
    inputs = [normal(np.random.default_rng(0), size).astype(half) for size in sizes]
    (expected,) = Node(op_type, *map(np.float32, inputs)).oracle()
    assert_same_bytes(run_node(op_type, inputs), expected.astype(half))
