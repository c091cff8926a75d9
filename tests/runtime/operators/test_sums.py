import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.oracle.sums import REDUCTIONS
from tests.runtime.operators.checks import LAYOUTS, Node, assert_follows_oracle, assert_others_are_close_to_oracle
from tests.runtime.operators.inputs import (
    LARGEST,
    SMALLEST,
    SPECIALS,
    all_fills,
    axes_of,
    axis_of,
    flags,
    generators,
    layouts,
    normal,
    scattered,
    shapes,
    whole,
)
from tests.support import assert_same_bytes, one_node, open_session

LENGTHS = [5, 15, 16, 17, 63, 64, 65, 256, 257, 1023, 1024, 1025, 2049, 70_001]
# Terms, and their correctly rounded sum.
HARD_SUMS = {
    "cancellation": ([1e30, 1, -1e30], 1),
    "cancellation across the whole range": ([LARGEST, SMALLEST, -LARGEST], SMALLEST),
    "cancellation to zero": ([1e30, 1e-30, -1e30, -1e-30], 0),
    "a tie goes down to even": ([1, 2**-24], 1),
    "a tie goes up to even": ([1 + 2**-23, 2**-24], 1 + 2**-22),
    "just above a tie": ([1, 2**-24, SMALLEST], 1 + 2**-23),
    "just below a tie": ([1 + 2**-23, 2**-24, -SMALLEST], 1 + 2**-23),
    "just beyond a negative tie": ([-1, -(2**-24), -(2**-80)], -1 - 2**-23),
    "just below a tie under a power of two": ([1, -(2**-25), -(2**-90)], 1 - 2**-24),
    "an overflow on the way": ([LARGEST, LARGEST, -LARGEST], LARGEST),
    "an overflow at the end": ([-LARGEST, -LARGEST], -np.inf),
    "a tie that overflows": ([LARGEST, 2.0**103], np.inf),
    "just short of overflow": ([LARGEST, 2.0**103, -SMALLEST], LARGEST),
    "an infinity": ([np.inf, -LARGEST, -LARGEST], np.inf),
    "both infinities": ([np.inf, -np.inf], np.nan),
    "NaN": ([1, -np.nan], np.nan),
    "subnormals": ([SMALLEST] * 3, 3 * SMALLEST),
    "down into the subnormals": ([2**-126, -SMALLEST], 2**-126 - 2**-149),
    "negative zeros": ([-0.0] * 5, 0),
}


@st.composite
def reductions(draw, op_type, fills, smallest=1):
    shape = draw(shapes(smallest=smallest))
    axes = [np.int64(draw(axes_of(shape)))] * draw(st.sampled_from([1, 1, 1, 0]))
    x = draw(fills)(draw(generators), shape)
    return Node(
        op_type, x, *axes, keepdims=draw(flags), weights=draw(st.sampled_from([(1,), ()])), layout=draw(layouts)
    )


@st.composite
def searches(draw, fills):
    shape = draw(shapes())
    options = {"axis": draw(axis_of(shape)), "keepdims": draw(flags), "select_last_index": draw(flags)}
    x = draw(fills)(draw(generators), shape)
    return Node(draw(st.sampled_from(["ArgMax", "ArgMin"])), x, layout=draw(layouts), **options)


@pytest.mark.parametrize("op_type", REDUCTIONS)
@given(data=st.data())
def test_reductions_follow_the_oracle(op_type, data):
    assert_follows_oracle(data.draw(reductions(op_type, all_fills)))


@settings(max_examples=60)
@given(searches(all_fills))
def test_searches_follow_the_oracle(node):
    assert_follows_oracle(node)


@pytest.mark.parametrize("op_type", REDUCTIONS)
@settings(max_examples=8)
@given(data=st.data())
def test_onnx_runtime_and_level_1_are_close(op_type, data):
    fills = st.just(lambda random, shape: 1 + normal(random, shape) / 8)
    assert_others_are_close_to_oracle(data.draw(reductions(op_type, fills)))


@given(searches(st.just(lambda random, shape: np.rint(normal(random, shape)))))
def test_onnx_runtime_and_level_1_find_the_same_indices(node):
    assert_others_are_close_to_oracle(node)


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_hard_sums_in_any_place_along_any_axis(axis, length):
    random = np.random.default_rng(length)
    terms = np.full((2, len(HARD_SUMS), length), -0.0, np.float32)
    for index, (hard, _) in enumerate(HARD_SUMS.values()):
        # The second copy hides among terms that cancel in pairs.
        noise = scattered(random, (length - len(hard)) // 2)
        terms[:, index, : len(hard)] = hard
        terms[1, index, len(hard) : len(hard) + 2 * len(noise)] = [*noise, *-noise]
    x = np.ascontiguousarray(np.moveaxis(random.permuted(terms, axis=2), 2, axis))
    expected = np.float32([[total for _, total in HARD_SUMS.values()]] * 2)
    assert_same_bytes(Node("ReduceSum", x, np.int64([axis]), keepdims=0).run(), [expected])


@pytest.mark.parametrize("name", HARD_SUMS)
def test_the_oracle_knows_the_hard_sums(name):
    terms, total = HARD_SUMS[name]
    assert_same_bytes(Node("ReduceSum", np.float32(terms), keepdims=0).oracle(), [np.float32(total)])


@given(generators, all_fills, st.sampled_from(LENGTHS[:-1]), st.sampled_from([[0], [1], [0, 1]]), layouts)
def test_long_sums_follow_the_oracle(random, fill, length, axes, layout):
    x = fill(random, (length, 3) if axes == [0] else (3, length))
    assert_follows_oracle(Node("ReduceSum", x, np.int64(axes), layout=layout))


@pytest.mark.parametrize("fill", [normal, scattered])
def test_no_order_shape_or_padding_changes_a_sum(fill):
    random = np.random.default_rng(0)
    terms = fill(random, 3000)
    expected = Node("ReduceSum", terms, keepdims=0).oracle()
    session = open_session(one_node("ReduceSum", [terms.reshape(1, 1, -1)], keepdims=0)[0])
    for shape in (1, 1, 3000), (3000, 1, 1), (3, 17, 65), (41, 33, 64):
        padded = np.pad(terms, (0, np.prod(shape) - len(terms)))
        assert_same_bytes(session.run(None, {"x0": random.permutation(padded).reshape(shape)}), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("shape", "axes"), [((1100, 17), [0]), ((33, 3, 40), [0, 2]), ((3, 1100), [1])])
def test_a_long_product_keeps_row_major_order(shape, axes, layout):
    x = 1 + normal(np.random.default_rng(0), shape) / 64
    assert_follows_oracle(Node("ReduceProd", x, np.int64(axes), layout=layout))


@pytest.mark.parametrize("op_type", REDUCTIONS)
def test_reductions_over_nothing(op_type):
    for shape, axis in ((2, 0), 1), ((0, 17), 0), ((0, 2), 1):
        assert_follows_oracle(Node(op_type, np.ones(shape, np.float32), np.int64([axis])))
    assert_follows_oracle(Node(op_type, SPECIALS, noop_with_empty_axes=1))
    assert_follows_oracle(Node(op_type, np.float32(-0.0)))
    assert_follows_oracle(Node(op_type, SPECIALS[:, None], np.int64([1])))


@pytest.mark.parametrize(
    ("op_type", "dtype"),
    [
        *((f"Reduce{name}", np.int32) for name in ["Sum", "Mean", "L1", "SumSquare", "Prod", "Max", "Min"]),
        ("ReduceMean", np.int64),
        ("ReduceMean", np.uint64),
        ("ReduceMax", np.uint8),
    ],
)
@settings(max_examples=10)
@given(data=st.data())
def test_integer_reductions_wrap(op_type, dtype, data):
    odd_numbers = st.just(lambda random, shape: whole(random, shape, dtype) | 1)  # Their product never wraps to 0.
    assert_follows_oracle(data.draw(reductions(op_type, odd_numbers, smallest=0)))


@pytest.mark.parametrize("op_type", ["ReduceMax", "ReduceMin"])
def test_extremes_of_booleans(op_type):
    for x in np.bool_([[0, 0], [0, 1], [1, 1]]), np.ones((2, 0), bool):
        assert_follows_oracle(Node(op_type, x, np.int64([1])))


def test_control_a_float32_sum_depends_on_its_order():
    x = normal(np.random.default_rng(0), (1000, 8))
    forwards, backwards = np.cumsum(x, axis=0)[-1], np.cumsum(x[::-1], axis=0)[-1]
    for other in backwards, *Node("ReduceSum", x, np.int64([0]), keepdims=0).run():
        with pytest.raises(AssertionError, match="elements differ"):
            assert_same_bytes(forwards, other)


@pytest.mark.parametrize(("op_type", "dtype"), [("ReduceMax", "f4"), ("ReduceMin", "i8"), ("ReduceMean", "f8")])
def test_many_short_rows(op_type, dtype):
    x = (normal(np.random.default_rng(0), (3, 19, 37)) * 100).astype(dtype)
    for layout in LAYOUTS:
        assert_follows_oracle(Node(op_type, x, np.int64([2]), layout=layout))


def float64_rows(kind, random, shape):
    x = random.standard_normal(shape)
    match kind:
        case "ties":
            return np.rint(x * 2.0**51)
        case "near ties":  # The last term decides, and is too small for a pair to hold.
            x[:, 1:] = 0
            x[:, 1], x[:, -1] = np.spacing(x[:, 0]) / 2, np.ldexp(x[:, 0], random.integers(-200, -80, len(x)))
            x[::2, -1] *= -1
        case "cancellation":
            half = shape[1] // 2
            x[:, :half] *= 2.0 ** random.integers(0, 120, (len(x), half))
            x[:, half : 2 * half] = -x[:, :half]
        case "any span":
            return np.ldexp(np.rint(x * 4), random.integers(0, random.integers(1, 130, (len(x), 1)), shape))
        case "subnormals":
            return np.ldexp(x, random.integers(-1074, random.integers(-1070, -900, (len(x), 1)), shape))
        case "overflow":
            return random.uniform(-1, 1, shape) * np.finfo(float).max / random.choice([1, 2, 30], (len(x), 1))
        case "specials":
            x[:] = -0.0
            x[:, :2] = random.choice([0.0, -0.0, np.inf, -np.inf, np.nan, 1], (len(x), 2))
    return random.permuted(x, axis=1)


@pytest.mark.parametrize(
    "kind", ["plain", "ties", "near ties", "cancellation", "any span", "subnormals", "overflow", "specials"]
)
@pytest.mark.parametrize("length", [3, 17, 40, 1100])
def test_float64_sums_are_correctly_rounded(length, kind):
    x = float64_rows(kind, np.random.default_rng(length), (37, length))
    expected = Node("ReduceSum", x, np.int64([1]), keepdims=0).oracle()
    for terms, axis in (x, 1), (x.T.copy(), 0):
        assert_same_bytes(Node("ReduceSum", terms, np.int64([axis]), keepdims=0).run(), expected)
