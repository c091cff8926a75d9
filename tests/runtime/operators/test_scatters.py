"""Scatters, and the operators that rank or scan elements."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.runtime.operators.checks import (
    Node,
    assert_close_to_peer,
    assert_follows_oracle,
    onnx_reference,
    onnx_runtime,
)
from tests.runtime.operators.inputs import (
    SPECIALS,
    axis_of,
    batches,
    fills,
    flags,
    generators,
    integers,
    layouts,
    normal,
    one_of,
    shapes,
    whole,
)

reductions = one_of("none", "add", "mul", "max", "min")


def filler(draw, for_peer):
    random = draw(generators)
    if draw(one_of(0, 0, 0, 1)):
        return lambda shape: whole(random, shape, np.int32) >> (28 if for_peer else 0)
    return partial(draw(fills(for_peer)), random)


def with_ties(draw, for_peer, shape):
    return draw(generators).choice(np.float32([-1, 0, 2, 3]) if for_peer else SPECIALS, shape)


@st.composite
def element_scatters(draw, for_peer):
    shape, fill = draw(shapes(edges=[17])), filler(draw, for_peer)
    axis, sizes = draw(axis_of(shape)), [draw(st.integers(1, size)) for size in shape]
    sizes[axis] = draw(batches(for_peer)) * 2
    indices = draw(generators).integers(-shape[axis], shape[axis], sizes, draw(one_of(np.int64, np.int32)))
    options = {"axis": axis, "reduction": draw(reductions), "layout": draw(layouts)}
    return Node("ScatterElements", fill(shape), indices, fill(sizes), **options)


@st.composite
def nd_scatters(draw, for_peer):
    shape, fill = draw(shapes(edges=[17])), filler(draw, for_peer)
    depth, outer = draw(st.integers(1, len(shape))), draw(st.lists(batches(for_peer), min_size=1, max_size=2))
    indices = draw(generators).integers(np.negative(shape[:depth]), shape[:depth], (*outer, depth))
    options = {"reduction": draw(reductions), "layout": draw(layouts)}
    return Node("ScatterND", fill(shape), indices, fill((*outer, *shape[depth:])), **options)


@st.composite
def tensor_scatters(draw, for_peer):
    shape, fill = [draw(batches(for_peer)), *draw(integers(3, 1, 4))], filler(draw, for_peer)
    axis, mode, sizes = draw(one_of(1, 2, -2, -1)), draw(one_of("linear", "circular")), shape.copy()
    sizes[axis] = draw(st.integers(1, shape[axis]))
    starts = np.int64(draw(integers(shape[0], 0, 9 if mode == "circular" else shape[axis] - sizes[axis])))
    options = {"axis": axis, "mode": mode, "opset": 24, "layout": draw(layouts)}
    return Node("TensorScatter", fill(shape), fill(sizes), draw(one_of(starts, None)), **options)


@st.composite
def unpools(draw, for_peer):
    rank, random = draw(st.integers(1, 3)), draw(generators)
    x = draw(fills(for_peer))(random, (draw(batches(for_peer)), 2, *draw(integers(rank, 2, 3))))
    geometry = {"kernel_shape": draw(integers(rank, 2, 3)), "strides": draw(integers(rank, 2, 3))}
    indices = random.integers(max(x.size, 1), size=x.shape)
    pads = [*draw(integers(rank, 0, 1)), *[0] * rank]
    return Node("MaxUnpool", x, indices, layout=draw(layouts), pads=pads, **geometry)


@st.composite
def top_ks(draw, for_peer):
    shape = draw(shapes(smallest=int(for_peer)))
    axis = draw(axis_of(shape))
    options = {"axis": axis, "largest": draw(flags), "sorted": 1 if for_peer else draw(flags), "layout": draw(layouts)}
    return Node("TopK", with_ties(draw, for_peer, shape), [draw(st.integers(0, shape[axis]))], outputs=2, **options)


@st.composite
def scans(draw, for_peer, op_type):
    shape = draw(shapes(smallest=int(for_peer), edges=[9, 17]))
    options = {"exclusive": draw(flags), "reverse": draw(flags), "opset": 26, "layout": draw(layouts)}
    return Node(op_type, filler(draw, for_peer)(shape), draw(axis_of(shape)), **options)


@st.composite
def uniques(draw, for_peer):
    shape = draw(shapes(max_rank=3, smallest=int(for_peer)))
    options = {"axis": draw(st.none() | axis_of(shape)), "sorted": draw(flags), "layout": draw(layouts)}
    return Node("Unique", with_ties(draw, for_peer, shape), outputs=4, **options)


@st.composite
def suppressions(draw, for_peer):
    n, count, centred = draw(batches(for_peer)), draw(batches(for_peer)) * 6, draw(flags)
    boxes = draw(generators).integers(0, 5, (n, count, 4)).astype(np.float32)
    limits = draw(one_of(20, 2, 0)), np.float32(draw(one_of(0.25, 0, 0.5, 1))), draw(one_of(None, np.float32(0)))
    scores = with_ties(draw, for_peer, (n, 2, count))
    return Node("NonMaxSuppression", boxes, scores, *limits, center_point_box=centred, layout=draw(layouts))


@st.composite
def one_hots(draw, for_peer):
    shape = draw(shapes(smallest=int(for_peer)))
    indices, values = draw(generators).integers(-6, 6, shape), with_ties(draw, for_peer, 2)
    return Node(
        "OneHot", indices, draw(st.integers(1, 5)), values, axis=draw(axis_of((*shape, 1))), layout=draw(layouts)
    )


@st.composite
def shifts(draw, for_peer):
    shape, random, dtype = draw(shapes()), draw(generators), draw(one_of(np.uint8, np.uint64))
    distances = random.integers(0, np.iinfo(dtype).bits + (0 if for_peer else 9), shape[-1:], dtype)
    return Node("BitShift", whole(random, shape, dtype), distances, direction=draw(one_of("LEFT", "RIGHT")))


@st.composite
def remainders(draw, for_peer):
    shape, fill = draw(shapes()), partial(draw(fills(for_peer)), draw(generators))
    return Node("Mod", fill(shape), fill(shape[-1:]), fmod=1 if for_peer else draw(flags), layout=draw(layouts))


CASES = {
    "ScatterElements": element_scatters,
    "ScatterND": nd_scatters,
    "TensorScatter": tensor_scatters,
    "MaxUnpool": unpools,
    "TopK": top_ks,
    "CumSum": partial(scans, op_type="CumSum"),
    "CumProd": partial(scans, op_type="CumProd"),
    "Unique": uniques,
    "NonMaxSuppression": suppressions,
    "OneHot": one_hots,
    "BitShift": shifts,
    "Mod": remainders,
}


@pytest.mark.parametrize("name", CASES)
@given(data=st.data())
def test_they_follow_the_oracle(name, data):
    assert_follows_oracle(data.draw(CASES[name](False)))


@pytest.mark.parametrize("name", CASES)
@given(data=st.data())
def test_another_runtime_is_close(name, data):
    # ONNX Runtime's ScatterND shares repeated indices among threads.
    assert_close_to_peer(data.draw(CASES[name](True)), onnx_reference if name == "ScatterND" else onnx_runtime)


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_elements_that_no_update_names_are_copied(reduction):
    x = np.float32([-0.0, np.nan, 2])
    (y,) = Node("ScatterElements", x, [2, -1], normal(np.random.default_rng(0), 2), reduction=reduction).run()
    assert y[:2].tobytes() == x[:2].tobytes()


def test_unpooled_indices_count_in_the_given_output_shape():
    x = np.float32([[[1, 2], [3, 4]]])
    assert_close_to_peer(Node("MaxUnpool", x, [[[0, 3], [6, 8]]], [1, 2, 5], kernel_shape=[2], strides=[2]))


def keys_of(kind, random, shape):
    if kind == "specials":
        return random.choice(SPECIALS, shape)
    return normal(random, shape).astype(kind) if kind[0] == "f" else whole(random, shape, np.dtype(kind).type)


@pytest.mark.parametrize("kind", ["f4", "f8", "specials", "i1", "i8", "u8"])
@pytest.mark.parametrize("k", [1, 23, 24, 37, 38, 300])
def test_top_k_by_heap_and_by_sorting(k, kind):
    x = keys_of(kind, np.random.default_rng(k), (9, 300))
    x[0], x[1] = np.sort(x[0]), x[1, 0]
    for largest in 0, 1:
        assert_follows_oracle(Node("TopK", x, [k], largest=largest, outputs=2))


@pytest.mark.parametrize("kind", ["f8", "specials", "i8", "u8"])
@pytest.mark.parametrize("axis", [None, 0])
def test_unique_among_many_repeats(axis, kind):
    random = np.random.default_rng(0)
    x = random.choice(keys_of(kind, random, 6), (200, 2))
    for is_sorted in 0, 1:
        assert_follows_oracle(Node("Unique", x, axis=axis, sorted=is_sorted, outputs=4))


@pytest.mark.parametrize("limit", [5, 2**63 - 1])
@pytest.mark.parametrize("centred", [0, 1])
def test_suppression_of_many_boxes_with_ties_and_specials(centred, limit):
    random = np.random.default_rng(0)
    boxes, scores = random.uniform(0, 9, (2, 70, 4)).astype(np.float32), np.rint(normal(random, (2, 3, 70)) * 3)
    for x in boxes, scores:
        x.flat[::13] = random.choice(SPECIALS, len(x.flat[::13]))
    boxes = abs(boxes) if centred else boxes
    with np.errstate(all="ignore"):
        assert_follows_oracle(
            Node("NonMaxSuppression", boxes, scores, limit, np.float32(0.3), center_point_box=centred)
        )


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
@pytest.mark.parametrize("width", [1, 3, 33])
def test_groups_of_any_size_among_untouched_rows(width, reduction):
    random = np.random.default_rng(width)
    targets = random.permutation(np.repeat(random.choice(500, 70, replace=False), [*[1, 2, 5] * 22, 30, 31, 32, 90]))
    x, updates = 1 + normal(random, (500, width)), 1 + normal(random, (len(targets), width)) / 4
    assert_follows_oracle(Node("ScatterND", x, targets[:, None], updates, reduction=reduction))
