import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

from tests.runtime.operators.checks import (
    Node,
    assert_follows_oracle,
    assert_others_are_close_to_oracle,
    assert_sample_follows_oracle,
)
from tests.runtime.operators.inputs import all_fills, flags, generators, layouts, normal, ordinary_fills, windows
from tests.support import assert_same_bytes, open_session, parse

WEIGHTS = [(), (0,), (1,), (0, 1)]
weights = st.sampled_from(WEIGHTS)
EQUATIONS = [
    "ij,jk->ik",
    "ij,kj",
    "bij,bjk->kbi",
    "...ij,...jk",
    "i...j,j->...i",
    "i,i->",
    "i,j->ji",
    "ij,ij->ij",
    "ijk,kjl->il",
    "ijk,jl->l",
    "iij,jk->ik",
    "ij,jk,kl->il",
    "ij,jk,ji->k",
    "ij,k,jk->i",
    "ii->i",
    "ii",
    "ijk->j",
    "ji",
]


@st.composite
def matmuls(draw, fills):
    random, fill = draw(generators), draw(fills)
    left, right = draw(mutually_broadcastable_shapes(num_shapes=2, max_dims=2, max_side=2)).input_shapes
    m, k, n = (draw(st.sampled_from(sizes)) for sizes in ([1, 2, 7], [1, 3, 5], [1, 3, 17]))
    a = fill(random, draw(st.sampled_from([(*left, m, k), (m, k), (k,)])))
    b = fill(random, draw(st.sampled_from([(*right, k, n), (k, n), (k,)])))
    return Node("MatMul", a, b, weights=draw(weights), layout=draw(layouts))


@st.composite
def gemms(draw, fills):
    random, fill = draw(generators), draw(fills)
    m, k, n = (draw(st.sampled_from(sizes)) for sizes in ([1, 2, 7], [1, 3, 5], [1, 3, 17]))
    trans_a, trans_b = draw(flags), draw(flags)
    inputs = [fill(random, (k, m) if trans_a else (m, k)), fill(random, (n, k) if trans_b else (k, n))]
    inputs += [fill(random, shape) for shape in draw(st.sampled_from([[], [()], [(n,)], [(m, 1)], [(m, n)]]))]
    alpha, beta = (draw(st.sampled_from([None, 0.0, -0.3])) for _ in range(2))
    options = {"transA": trans_a, "transB": trans_b, "alpha": alpha, "beta": beta}
    return Node("Gemm", *inputs, weights=draw(st.sets(st.integers(0, 2))), layout=draw(layouts), **options)


@st.composite
def convolutions(draw, fills, for_onnx_runtime=False):
    random, fill = draw(generators), draw(fills)
    sizes, geometry = draw(windows(for_onnx_runtime))
    group, channels, filters = draw(st.sampled_from([(1, 1, 1), (1, 3, 2), (2, 2, 1), (2, 1, 2), (3, 1, 1)]))
    x = fill(random, (draw(st.integers(1, 2)), group * channels, *sizes))
    w = fill(random, (group * filters, channels, *geometry["kernel_shape"]))
    bias = [fill(random, group * filters)] * draw(flags)
    return Node("Conv", x, w, *bias, weights=draw(weights), layout=draw(layouts), group=group, **geometry)


@st.composite
def einsums(draw, fills):
    random, fill, equation = draw(generators), draw(fills), draw(st.sampled_from(EQUATIONS))
    terms = equation.partition("->")[0].replace("...", "yz").split(",")
    sizes = {label: draw(st.integers(1, 3)) for label in sorted(set("".join(terms)))}
    inputs = [fill(random, [sizes[label] for label in term]) for term in terms]
    return Node("Einsum", *inputs, equation=equation, weights=draw(st.sets(st.integers(0, 2))), layout=draw(layouts))


@pytest.mark.parametrize("nodes", [matmuls, gemms, convolutions, einsums])
@settings(max_examples=60)
@given(data=st.data())
def test_small_products_follow_the_oracle(nodes, data):
    assert_follows_oracle(data.draw(nodes(all_fills)))


@pytest.mark.parametrize(
    "nodes",
    [
        pytest.param(matmuls(ordinary_fills), id="MatMul"),
        pytest.param(gemms(ordinary_fills), id="Gemm"),
        pytest.param(convolutions(ordinary_fills, for_onnx_runtime=True), id="Conv"),
        pytest.param(einsums(ordinary_fills), id="Einsum"),
    ],
)
@given(data=st.data())
def test_onnx_runtime_and_level_1_are_close(nodes, data):
    assert_others_are_close_to_oracle(data.draw(nodes))


@settings(max_examples=40)
@given(
    generators,
    st.sampled_from([1, 5, 6, 7, 13, 263, 264, 265]),
    st.sampled_from([15, 17, 255, 256, 257, 513]),
    st.sampled_from([1, 15, 16, 17, 63, 64, 65, 255, 256, 257]),
    weights,
    layouts,
)
def test_matmul_at_the_edges_of_tiles_tasks_and_chains(random, m, k, n, weights, layout):
    a, b = normal(random, (m, k)), normal(random, (k, n))
    assert_sample_follows_oracle(Node("MatMul", a, b, weights=weights, layout=layout), count=6)


@pytest.mark.parametrize("weights", [(), (1,)])
@pytest.mark.parametrize(("m", "n"), [(1, 257), (5, 63), (7, 65), (13, 17), (265, 257), (529, 15)])
def test_every_output_of_every_tile_is_in_its_place(m, n, weights):
    a, b = (np.random.default_rng(0).integers(-9, 9, shape) for shape in ((m, 300), (300, n)))
    assert_same_bytes(Node("MatMul", np.float32(a), np.float32(b), weights=weights).run(), [np.float32(a @ b)])


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(
    ("op_type", "left", "right", "attributes"),
    [
        ("MatMul", (2, 1, 7, 300), (3, 300, 17), {}),
        ("MatMul", (300,), (300, 65), {}),
        ("MatMul", (33, 300), (300,), {}),
        ("Gemm", (300, 7), (65, 300), {"transA": 1, "transB": 1}),
        ("Conv", (2, 33, 9, 8), (65, 33, 3, 3), {"pads": [1, 0, 2, 1]}),
        ("Conv", (1, 300, 5, 5), (17, 300, 1, 1), {"strides": [2, 2]}),
        ("Conv", (1, 3, 30, 30), (16, 3, 11, 11), {"strides": [4, 4], "pads": [2] * 4}),
        ("Conv", (1, 34, 4, 5, 4), (34, 17, 3, 2, 3), {"group": 2, "auto_pad": "SAME_LOWER"}),
        ("Conv", (2, 33, 9, 9), (33, 1, 3, 3), {"group": 33, "dilations": [2, 1], "pads": [1] * 4}),
        ("Conv", (1, 17, 260), (17, 1, 256), {"group": 17}),
        ("Conv", (1, 17, 260), (17, 1, 258), {"group": 17}),
    ],
)
def test_long_products_restart_only_with_a_weight(op_type, left, right, attributes, weights):
    random = np.random.default_rng(0)
    node = Node(op_type, normal(random, left), normal(random, right), weights=weights, **attributes)
    assert_sample_follows_oracle(node, count=4)


@pytest.mark.parametrize("weights", [(), (0,), (1,), (2,), (0, 1), (0, 1, 2)])
def test_each_product_of_an_einsum_has_its_own_chain_length(weights):
    random = np.random.default_rng(0)
    inputs = normal(random, (17, 19)), normal(random, (19, 17)), normal(random, (5, 19, 17))
    assert_follows_oracle(Node("Einsum", *inputs, equation="ji,ij,kij->k", weights=weights))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("...ij,...jk->...ik", [(2, 1, 2, 3), (1, 3, 3, 2)]),
        ("ij,jk->ik", [(2, 1), (3, 2)]),
        ("ij,jk", [(2, 0), (0, 3)]),
    ],
)
def test_einsum_broadcasts_and_takes_empty_axes(equation, shapes):
    random = np.random.default_rng(0)
    assert_follows_oracle(Node("Einsum", *(normal(random, shape) for shape in shapes), equation=equation))


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(
    ("op_type", "left", "right"),
    [
        ("MatMul", (0, 3), (3, 2)),
        ("MatMul", (2, 0), (0, 3)),
        ("MatMul", (2, 3), (3, 0)),
        ("MatMul", (0, 2, 3), (1, 3, 2)),
        ("Gemm", (2, 0), (0, 3)),
        ("Conv", (0, 2, 4), (3, 2, 2)),
    ],
)
def test_empty_products(op_type, left, right, weights):
    assert_follows_oracle(Node(op_type, np.ones(left, np.float32), np.ones(right, np.float32), weights=weights))


@pytest.mark.parametrize("weights", [(), (1,)])
@pytest.mark.parametrize(
    ("op_type", "left", "right", "attributes"),
    [("MatMul", (2, 3), (3, 2), {}), ("Conv", (1, 2, 3), (2, 2, 2), {}), ("Conv", (1, 2, 3), (2, 1, 2), {"group": 2})],
)
def test_a_product_that_underflows_from_below_is_plus_zero(op_type, left, right, attributes, weights):
    a, b = np.full(left, -1e-30, np.float32), np.full(right, 1e-30, np.float32)
    (y,) = Node(op_type, a, b, weights=weights, **attributes).run()
    assert_same_bytes(y, np.zeros_like(y))


@pytest.mark.parametrize("group", [1, 2])
def test_padded_taps_count_so_an_infinite_weight_gives_nan(group):
    x, w = np.ones((1, 2, 3), np.float32), np.ones((2, 2 // group, 3), np.float32)
    w[..., 0] = np.inf
    (y,) = Node("Conv", x, w, weights=[1], pads=[1, 1], group=group).run()
    assert_same_bytes(y, np.float32([[[np.nan, np.inf, np.inf]] * 2]))


def test_gemm_does_not_read_c_when_beta_is_zero():
    one = np.ones((1, 1), np.float32)
    assert_same_bytes(Node("Gemm", one, one, one * np.nan, beta=0.0).run(), [one])


def test_zeros_along_k_leave_no_trace_between_two_inputs():
    random = np.random.default_rng(0)
    a, b = normal(random, (7, 700)), normal(random, (700, 17))
    kept = random.random(700) < 0.6
    assert_same_bytes(Node("MatMul", a * kept, b).run(), Node("MatMul", a[:, kept], b[kept]).run())


@pytest.mark.parametrize(
    ("making_b", "weights"),
    [
        ("b = Identity(w)", [1]),
        ("t = Transpose(w)  n = Neg(t)  u = Transpose(n)  b = Neg(u)", [1]),
        ("s = Shape(a)  z = ConstantOfShape(s)  zero = ReduceMax(z)  b = Add(w, zero)", []),
    ],
)
@pytest.mark.parametrize("listed", ["", ", float[600, 3] w"])
def test_a_weight_is_what_no_input_reaches_even_through_shape(making_b, weights, listed):
    random = np.random.default_rng(0)
    a, w = normal(random, (2, 600)), normal(random, (600, 3))
    model = parse(
        f"g (float[2, 600] a{listed}) => (float[2, 3] y) {{ {making_b}  y = MatMul(a, b) }}", weights={"w": w}
    )
    assert_same_bytes(open_session(model).run(None, {"a": a}), Node("MatMul", a, w, weights=weights).oracle())


def test_control_an_unbroken_chain_differs_from_a_restarted_one():
    random = np.random.default_rng(0)
    a, b = normal(random, (2, 600)), normal(random, (600, 3))
    with pytest.raises(AssertionError, match="elements differ"):
        assert_same_bytes(Node("MatMul", a, b, weights=[1]).run(), Node("MatMul", a, b).oracle())
