"""Shared plans and fused kernels take every graph that the plain session takes."""

import gc
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from atc_det.runtime.errors import AtcError
from atc_det.runtime.execution import segment_runner
from atc_det.runtime.planning import arena, evaluation
from tests.support import assert_same_bytes, open_session, parse, run_node
from tests.support.arrays import normal
from tests.support.optimisations import plain_session


def assert_like_plain(model, feeds):
    assert_same_bytes(open_session(model).run(None, feeds), plain_session(model).run(None, feeds))


def test_a_shape_may_follow_from_a_packed_weight():
    model = parse(
        """g (float[A, B, C, D] x) => (float[] y) {
        s = Shape(x)  f = Cast<to = 1>(s)  p = MatMul(f, w)  t = Cast<to = 7>(p)  y = Reshape(x, t) }""",
        weights={"w": np.eye(4, dtype=np.float32)[::-1].copy()},
    )
    assert_like_plain(model, {"x": normal(2, 3, 4, 5)})


@pytest.mark.parametrize(
    ("body", "mask"),
    [
        ("u = Add(s, m)  p = Softmax<axis = 3>(u)", (2, 1, 5, 5)),
        ("u = Add(s, m)  p = Softmax<axis = -4>(u)", (2, 1, 5, 5)),
        ("u = Add(s, m)  p = Softmax<axis = 2>(u)", (2, 1, 5, 5)),
        ("u = Cast<to = 11>(s)  r = Softmax(u)  d = Cast<to = 11>(m)  t = Mul(r, d)  p = Cast<to = 1>(t)", (5,)),
    ],
)
def test_attention_whose_scores_change_rank_or_type(body, mask):
    inputs = f"float[3, 5, 4] q, float[3, 4, 5] k, float[3, 5, 4] v, float{list(mask)} m"
    model = parse(f"g ({inputs}) => (float[] y) {{ s = MatMul(q, k)  {body}  y = MatMul(p, v) }}")
    assert_like_plain(model, {"q": normal(3, 5, 4), "k": normal(3, 4, 5), "v": normal(3, 5, 4), "m": normal(*mask)})


@pytest.mark.parametrize("weights", [[], [1, 3]])
def test_a_row_of_zero_points_leaves_a_vector_a_vector(weights):
    a, b, zeros = np.uint8([1, 2]), np.uint8([[3, 4, 5], [6, 7, 8]]), np.uint8([[1, 2, 3]])
    assert_same_bytes(run_node("MatMulInteger", [a, b, None, zeros], weights=weights), np.int32([12, 12, 12]))


@pytest.mark.parametrize("weights", [[], [1]])
@pytest.mark.parametrize("shapes", [((1, 4), ()), ((), (4, 1)), ((), (1, 1, 4))])
def test_zero_points_are_for_rows_and_columns(shapes, weights):
    inputs = [np.ones(shape, np.uint8) for shape in ((4, 4), (4, 4), *shapes)]
    with pytest.raises(AtcError, match="zero point"):
        run_node("MatMulInteger", inputs, weights=weights)


REPEATS = {
    "grouped": ((2, 3, 1, 17, 8), (2, 3, 2, 17, 8), (2, 6, 17, 8)),
    "tiled": ((2, 1, 3, 17, 8), (2, 2, 3, 17, 8), (2, 6, 17, 8)),
    "one for all": ((2, 1, 1, 17, 8), (2, 1, 6, 17, 8), (2, 6, 17, 8)),
    "across samples": ((1, 3, 1, 17, 8), (1, 3, 4, 17, 8), (2, 6, 17, 8)),
    "along the keys": ((2, 6, 9, 1, 8), (2, 6, 9, 2, 8), (2, 6, 18, 8)),
    "cut across": ((2, 4, 1, 9, 8), (2, 4, 3, 9, 8), (2, 6, 18, 8)),
}


def shared_keys(name, outputs="float[] y"):
    compact, wide, flat = REPEATS[name]
    model = parse(
        f"""g (float[2, 6, M, 8] q, float{list(compact)} k, float{list(compact)} v, float[2, 6, M, L] m) => ({outputs})
        <float c = {{0.3}}> {{ ke = Expand(k, wide)  kr = Reshape(ke, flat)
        ve = Expand(v, wide)  vr = Reshape(ve, flat)
        kt = Transpose<perm = [0, 1, 3, 2]>(kr)  ks = Mul(kt, c)
        s = MatMul(q, ks)  u = Add(s, m)  p = Softmax(u)  y = MatMul(p, vr) }}""",
        weights={"wide": np.array(wide), "flat": np.array(flat)},
    )
    return model, compact, wide, flat


@pytest.mark.parametrize("queries", [1, 7, 100])
@pytest.mark.parametrize("outputs", ["float[] y", "float[] y, float[] ks, float[] vr"])
@pytest.mark.parametrize("name", REPEATS)
def test_repeated_keys_give_the_bytes_of_copied_ones(name, outputs, queries):
    model, compact, wide, flat = shared_keys(name, outputs)
    q, k, v, m = normal(2, 6, queries, 8), normal(*compact), normal(*compact), normal(2, 6, queries, flat[2])
    keys, values = (np.broadcast_to(x, wide).reshape(flat) for x in (k, v))
    keys = keys.swapaxes(2, 3) * np.float32(0.3)
    y = run_node("MatMul", [run_node("Softmax", [run_node("MatMul", [q, keys]) + m]), values])
    actual = open_session(model).run(None, {"q": q, "k": k, "v": v, "m": m})
    assert_same_bytes(actual, [y, keys, values][: len(actual)])


def test_keys_that_heads_share_are_not_copied(monkeypatch):
    model, compact, _, flat = shared_keys("grouped")
    session, written, run = open_session(model), [], evaluation._run
    monkeypatch.setattr(evaluation, "_run", lambda *arguments: written.append(arguments[2].size) or run(*arguments))
    session.run(None, {"q": normal(2, 6, 1, 8), "k": normal(*compact), "v": normal(*compact), "m": normal(2, 6, 1, 17)})
    assert max(written) == np.prod(flat) // 2


def test_a_concatenated_output_has_the_canonical_nan():
    odd = np.uint32([[0xFFC00001, 0x7F800001, 0]] * 2).view(np.float32)
    for axis in 0, 1:
        joined = run_node("Concat", [odd, odd], axis=axis)
        assert set(joined.view(np.uint32).flat) == {0, np.float32("nan").view(np.uint32)}


@pytest.mark.parametrize("body", ["y = Neg(x)", "y = Tile(x, twice)", "t = Tile(x, twice)  y = Abs(t)", "y = Sum(x)"])
def test_a_computed_or_repeated_output_has_one_nan(body):
    odd = np.uint32([[0xFFC00001, 0x7F800001] * 20] * 2).view(np.float32)
    session = open_session(parse(f"g (float[n, 40] x) => (float[] y) <int64[2] twice = {{2, 2}}> {{ {body} }}"))
    assert set(session.run(None, {"x": odd})[0].view(np.uint32).flat) == {np.float32("nan").view(np.uint32)}


def test_concurrent_decoders_whose_plans_are_dropped_as_they_run(monkeypatch):
    """The table and the zeros are made while planning, so only the tape that reads them keeps them alive."""
    monkeypatch.setattr(segment_runner, "PLANS_KEPT", 1)
    model = parse(
        """g (float[N, 2048] x) => (float[M, 2048] y) <int64[4] pads = {1, 0, 2, 0}> {
        t = Pad<mode = "wrap">(x, pads)  s = Shape(t)  zeros = ConstantOfShape(s)  y = Sub(zeros, t) }"""
    )
    session, x = open_session(model, threads=3), normal(60, 2048)

    def decode(step):
        for length in range(8, len(x), step):
            assert_same_bytes(session.run(None, {"x": x[:length]}), [-np.pad(x[:length], [(1, 2), (0, 0)], "wrap")])
            gc.collect(1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(decode, [1, 1, 2, 3]))


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 5000), st.integers(0, 12), st.integers(0, 4)), max_size=30))
def test_buffers_with_overlapping_lifetimes_never_share_memory(spans):
    spans = [(size, first, first + length) for size, first, length in spans]
    slots = arena.assign_slots(spans)
    assert sorted(index for members in slots for index in members) == list(range(len(spans)))
    for a, b in (pair for members in slots for pair in combinations(members, 2)):
        assert spans[a][2] < spans[b][1] or spans[b][2] < spans[a][1]


def test_a_chain_reuses_two_buffers():
    assert len(arena.assign_slots([(4096, step, step + 1) for step in range(50)])) == 2
