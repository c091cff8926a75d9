import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.runtime.operators.checks import Node, assert_close_to_peer, assert_follows_oracle
from tests.runtime.operators.inputs import (
    axis_of,
    batches,
    fills,
    flags,
    generators,
    integers,
    layouts,
    one_of,
    shapes,
    whole,
    windows,
)
from tests.support import assert_same_bytes

byte_types = one_of(np.uint8, np.int8)


def scales(random, shape=()):
    return random.choice(np.float32([0.5, 0.013, 0.07, 0.25]), shape)


def granularity(draw, shape):
    """The shape of the scales, and the attributes that go with it."""
    axis, kind = draw(axis_of(shape)), draw(one_of("axis", "block", "tensor"))
    if kind != "block":
        return (shape[axis],) if kind == "axis" else (), {"axis": axis}
    block_size, blocks = draw(one_of(2, 3, 16)), list(shape)
    blocks[axis] = -(-shape[axis] // block_size)
    return blocks, {"axis": axis, "block_size": block_size}


@st.composite
def quantisations(draw, for_peer):
    shape, random = draw(shapes(2, smallest=int(for_peer))), draw(generators)
    sizes, options = granularity(draw, shape)
    x = draw(fills(for_peer))(random, shape)
    zero = whole(random, sizes, draw(one_of(np.uint8, np.int8, np.int16))) if draw(flags) else None
    with np.errstate(over="ignore"):
        x = np.rint(x * 8) / 8 if not for_peer and draw(flags) else x
    return Node("QuantizeLinear", x, scales(random, sizes), zero, layout=draw(layouts), **options)


@st.composite
def dequantisations(draw, for_peer):
    shape, random = draw(shapes(2, smallest=int(for_peer))), draw(generators)
    sizes, options = granularity(draw, shape)
    dtype = draw(one_of(np.uint8, np.int8, ml_dtypes.int4, ml_dtypes.uint4))
    x, zero = (whole(random, size, np.int8).astype(dtype) for size in (shape, sizes))
    options |= {"layout": draw(layouts)} if dtype in (np.uint8, np.int8) else {"weights": [0, 2]}
    return Node("DequantizeLinear", x, scales(random, sizes), draw(one_of(zero, None)), **options)


@st.composite
def dynamic_quantisations(draw, for_peer):
    x = draw(fills(for_peer))(draw(generators), draw(shapes(smallest=int(for_peer))))
    return Node("DynamicQuantizeLinear", x, outputs=3, layout=draw(layouts))


def product_of(draw, op_type, for_peer, shapes, zero_shapes, bias=(), **options):
    # ONNX Runtime's sums of mixed bytes saturate on some processors.
    random, types = draw(generators), [np.uint8 if for_peer else draw(byte_types) for _ in range(2)]
    a, b = (whole(random, shape, dtype) for shape, dtype in zip(shapes, types, strict=True))
    a_zero, b_zero = (whole(random, shape, dtype) for shape, dtype in zip(zero_shapes, types, strict=True))
    options["layout"] = draw(layouts)
    if "Integer" in op_type:
        zeros = [a_zero, b_zero][: draw(one_of(2, 1, 0))]
        return Node(op_type, a, b, *zeros, weights=draw(one_of([], [1, 3])), **options)
    operands = a, scales(random, a_zero.shape), a_zero, b, scales(random, b_zero.shape), b_zero
    return Node(
        op_type,
        *operands,
        np.float32(3.7),
        whole(random, (), types[0]),
        *bias,
        weights=draw(one_of([], [3, 4, 5])),
        **options,
    )


@st.composite
def matmuls(draw, for_peer, op_type):
    m, k, n, outer = draw(batches(for_peer)), draw(one_of(1, 5, 67)), draw(one_of(1, 3, 17)), draw(one_of((), (2,)))
    zero_shapes = () if for_peer or outer else draw(one_of((), (m,))), draw(one_of((), (n,)))
    return product_of(draw, op_type, for_peer, [(*outer, m, k), (k, n)], zero_shapes)


@st.composite
def convs(draw, for_peer, op_type):
    (sizes, geometry), (group, channels) = draw(windows(for_peer)), draw(integers(2, 1, 2))
    shapes = (draw(batches(for_peer)), group * channels, *sizes), (2, channels, *geometry["kernel_shape"])
    zero_shapes, bias = [(), () if for_peer else draw(one_of((), (2,)))], [np.int32([-900, 4000])][: draw(flags)]
    return product_of(draw, op_type, for_peer, shapes, zero_shapes, bias, group=group, **geometry)


CASES = {
    "QuantizeLinear": quantisations,
    "DequantizeLinear": dequantisations,
    "DynamicQuantizeLinear": dynamic_quantisations,
    "MatMulInteger": lambda for_peer: matmuls(for_peer, "MatMulInteger"),
    "QLinearMatMul": lambda for_peer: matmuls(for_peer, "QLinearMatMul"),
    "ConvInteger": lambda for_peer: convs(for_peer, "ConvInteger"),
    "QLinearConv": lambda for_peer: convs(for_peer, "QLinearConv"),
}


@pytest.mark.parametrize("name", CASES)
@given(data=st.data())
def test_they_follow_the_oracle(name, data):
    assert_follows_oracle(data.draw(CASES[name](False)))


@pytest.mark.parametrize("name", CASES)
@given(data=st.data())
def test_onnx_runtime_is_close(name, data):
    assert_close_to_peer(data.draw(CASES[name](True)))


@pytest.mark.parametrize("weights", [[], [1, 3]])
@pytest.mark.parametrize("count", [2, 1001, 40_000])
@pytest.mark.parametrize(("zero", "factor"), [(0, -128), (127, -255)])
def test_extreme_sums_wrap_and_never_saturate(zero, factor, count, weights):
    a, b, zeros = np.full((1, count), 255, np.uint8), np.full((count, 1), -128, np.int8), (np.uint8(0), np.int8(zero))
    expected = np.int64([[255 * factor * count]]).astype(np.int32)
    assert_same_bytes(Node("MatMulInteger", a, b, *zeros, weights=weights).run(), [expected])
    assert_same_bytes(Node("ConvInteger", a[..., None], b[None], *zeros, weights=weights).run(), [expected[None]])
