import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from onnx import helper

from tests.oracle.elementwise import COMPARISONS
from tests.runtime.operators.checks import Node, assert_follows_oracle, assert_others_are_close_to_oracle
from tests.runtime.operators.inputs import SPECIALS, all_fills, generators, layouts, normal, scattered, shapes
from tests.support import assert_same_bytes

PLAIN = "Sqrt Reciprocal Neg Floor Ceil Round Abs Sign Exp Log Tanh Erf Sin Cos Sigmoid Softplus Mish Softsign Relu"
TUNABLE = {
    "Gelu": {"approximate": "tanh"},
    "Swish": {"alpha": 1.702},
    "LeakyRelu": {"alpha": -0.3},
    "ThresholdedRelu": {"alpha": -0.3},
    "Shrink": {"bias": 0.3, "lambd": 1.5},
    "Elu": {"alpha": 0.3},
    "Selu": {"alpha": 0.3, "gamma": 1.7},
    "Celu": {"alpha": 0.3},
    "HardSigmoid": {"alpha": 0.3, "beta": 0.4},
}
UNARY = [*((name, {}) for name in [*PLAIN.split(), "HardSwish", *TUNABLE]), *TUNABLE.items()]
BINARY = ["Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "PRelu", *COMPARISONS]

_random = np.random.default_rng(0)
ORDINARY = np.concatenate([normal(_random, 500) * 3, np.float32([0.5, -0.5, 1.5, -1.5, 2.5, 2, 3, -3, -0.3])])
FLOATS = np.concatenate([SPECIALS, ORDINARY, scattered(_random, 30), np.float32([-104, -90, 89])])
FEW_FLOATS = np.concatenate([SPECIALS, ORDINARY[-13:]])


def integers(dtype):
    limits = np.iinfo(dtype)
    numbers = [limits.min, limits.min + 1, -7, -2, -1, 0, 1, 2, 3, 7, 64, limits.max // 2 + 1, limits.max]
    return np.array([number for number in numbers if number >= limits.min], dtype)


def every_pair(values):
    return np.meshgrid(values, values)


@pytest.mark.parametrize(("op_type", "attributes"), UNARY)
def test_unary_formulas(op_type, attributes):
    assert_follows_oracle(Node(op_type, FLOATS, opset=24, **attributes))
    assert_others_are_close_to_oracle(Node(op_type, ORDINARY, opset=24, **attributes))


@pytest.mark.parametrize("op_type", BINARY)
def test_binary_formulas(op_type):
    assert_follows_oracle(Node(op_type, *every_pair(FEW_FLOATS)))
    assert_others_are_close_to_oracle(Node(op_type, *every_pair(ORDINARY[-13:])))


@pytest.mark.parametrize("op_type", ["Sum", "Mean", "Max", "Min"])
@pytest.mark.parametrize("count", [1, 3, 7])
def test_many_inputs_are_taken_from_left_to_right(op_type, count):
    random = np.random.default_rng(0)
    assert_follows_oracle(Node(op_type, *(random.permutation(FLOATS) for _ in range(count))))
    assert_others_are_close_to_oracle(Node(op_type, *(random.permutation(ORDINARY) for _ in range(count))))


@given(st.data(), generators, all_fills, layouts, st.sets(st.integers(0, 2)))
def test_broadcasting_in_any_layout(data, random, fill, layout, weights):
    shape = data.draw(shapes(0, 4, smallest=0))
    others = data.draw(mutually_broadcastable_shapes(num_shapes=2, base_shape=shape, max_dims=len(shape), min_side=0))
    inputs = [fill(random, each) for each in data.draw(st.permutations([shape, *others.input_shapes]))]
    assert_follows_oracle(Node("Sum", *inputs, weights=weights, layout=layout))


@pytest.mark.parametrize("weights", [(), (1,)])
@pytest.mark.parametrize(
    "exponent", [*np.float32([2, 3, 0.5, -1, 1, 0]), np.int64(2), np.int64(-3), np.int64(2**24 + 1)]
)
def test_a_scalar_exponent_takes_the_type_of_the_base(exponent, weights):
    assert_follows_oracle(Node("Pow", FEW_FLOATS, exponent, weights=weights))


@pytest.mark.parametrize("weights", [(), (1, 2)])
@pytest.mark.parametrize(
    "bounds", [(-1, 1), (1, -1), (None, 0), (0, None), (-0.0, -0.0), (np.nan, 1), (-1, np.nan), (None, None)]
)
def test_clip(bounds, weights):
    bounds = [bound if bound is None else np.float32(bound) for bound in bounds]
    assert_follows_oracle(Node("Clip", FLOATS, *bounds, weights=weights))


@pytest.mark.parametrize(
    ("op_type", "dtype", "attributes"),
    [
        *((name, np.int32, {}) for name in ["Add", "Sub", "Mul", "Div", "Mod", "Pow", "Max", "Min", "Less"]),
        *((name, dtype, {}) for name in ["Div", "Mod"] for dtype in [np.int8, np.int64, np.uint64]),
        ("Mod", np.int64, {"fmod": 1}),
        ("Pow", np.int64, {}),
        ("Less", np.uint64, {}),
    ],
)
def test_integer_corners(op_type, dtype, attributes):
    assert_follows_oracle(Node(op_type, *every_pair(integers(dtype)), **attributes))


def test_an_integer_power_keeps_a_wider_exponent():
    assert_follows_oracle(Node("Pow", integers(np.int32)[:, None], integers(np.int64)))


@pytest.mark.parametrize("op_type", ["Neg", "Abs", "Sign", "Relu"])
def test_unary_integer_corners(op_type):
    assert_follows_oracle(Node(op_type, integers(np.int32)))


@pytest.mark.parametrize(
    ("source", "target"),
    [
        *(("float32", target) for target in ["int8", "uint8", "int32", "int64", "uint64", "bool", "float64"]),
        *(("float64", target) for target in ["float32", "int32"]),
        *(("int64", target) for target in ["int8", "uint32", "bool", "float32"]),
        ("int8", "uint64"),
        ("uint64", "float32"),
        ("bool", "float32"),
    ],
)
def test_casts(source, target):
    if source.startswith("float"):
        ends = [sign * 2.0**bits + step for sign in (1, -1) for bits in (7, 8, 31, 63, 64) for step in (-0.5, 0)]
        x = np.array([*FLOATS, *ends], source)
    elif source == "bool":
        x = np.bool_([0, 1])
    else:
        x = integers(source)
    assert_follows_oracle(Node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(target))))


def test_a_large_integer_rounds_to_float32_once():
    (y,) = Node("Cast", np.int64([2**60 + 2**36 + 1]), to=1).run()
    assert_same_bytes(y, np.float32([2**60 + 2**37]))


@pytest.mark.parametrize("weights", [(), (0, 1, 2)])
@pytest.mark.parametrize(
    "arguments",
    [np.float32([0.1, 5, 0.13]), np.float32([3, -4, -0.3]), np.float32([1, 1, 1]), np.int64([9, -8, -3])],
    ids=str,
)
def test_range(arguments, weights):
    node = Node("Range", *arguments, weights=weights)
    assert_follows_oracle(node)
    assert_others_are_close_to_oracle(node)


@pytest.mark.parametrize("weights", [(), (0,)])
@pytest.mark.parametrize("op_type", ["Identity", "Neg", "Transpose"])
@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (np.uint32([0xFFC00000, 0x7F800001, 0x7FC12345]), 0x7FC00000),
        (np.uint64([0xFFF8 << 48, (0x7FF << 52) + 1]), 0x7FF8 << 48),
    ],
    ids=["float32", "float64"],
)
def test_every_nan_in_an_output_is_canonical(patterns, expected, op_type, weights):
    (y,) = Node(op_type, patterns.view(f"f{patterns.itemsize}"), weights=weights).run()
    assert_same_bytes(y.view(patterns.dtype), np.full_like(patterns, expected))
