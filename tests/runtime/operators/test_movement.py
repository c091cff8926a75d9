"""Operators that only move elements, against NumPy. Each function draws a node for `x` and gives its result."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import atc_det
from tests.runtime.operators.checks import Node
from tests.runtime.operators.inputs import axes_of, axis_of, flags, generators, layouts, shapes
from tests.support import assert_same_bytes

# Few types, since each one compiles more kernels.
DTYPES = [np.float32, np.int64, np.uint8]


def numbered(shape, dtype=np.float32):
    return (np.arange(np.prod(shape, dtype=int)) + 2).astype(dtype).reshape(shape)


def indices_into(draw, sizes, shape):
    assume(np.all(sizes))
    return draw(generators).integers(np.negative(sizes), sizes, shape)


def reshape(draw, x):
    shape = draw(st.permutations([*x.shape[2:], int(np.prod(x.shape[:2])), 1]))
    written = [-1, *shape[1:]] if x.size and draw(flags) else shape
    return "Reshape", [np.int64(written)], {"allowzero": int(x.size == 0)}, x.reshape(shape)


def reshape_with_a_copied_size(draw, x):
    assume(len(x))
    return "Reshape", [np.int64([0, -1])], {}, x.reshape(len(x), -1)


def flatten(draw, x):
    axis = draw(st.integers(-x.ndim, x.ndim))
    return (
        "Flatten",
        [],
        {"axis": axis},
        x.reshape(np.prod(x.shape[:axis], dtype=int), np.prod(x.shape[axis:], dtype=int)),
    )


def squeeze(draw, x):
    axes = [axis - x.ndim for axis, size in enumerate(x.shape) if size == 1 and draw(flags)]
    return "Squeeze", [np.int64(axes)] * bool(axes), {}, x.squeeze(tuple(axes) or None)


def unsqueeze(draw, x):
    axes = draw(axes_of([1] * (x.ndim + 2), min_size=2))[:2]
    return "Unsqueeze", [np.int64(axes)], {}, np.expand_dims(x, axes)


def transpose(draw, x):
    order = draw(st.permutations(range(x.ndim)) | st.none())
    return "Transpose", [], {"perm": order}, x.transpose(order)


def expand(draw, x):
    shape = [2] * draw(flags) + [draw(st.sampled_from([0, 1, 17] if size == 1 else [1, size])) for size in x.shape]
    return "Expand", [np.int64(shape)], {}, x * np.ones(shape, x.dtype)


def slice_(draw, x):
    bounds, rows, y = st.integers(-5, 5) | st.sampled_from([-(2**63), 2**63 - 1]), [], x
    for axis in draw(axes_of(x.shape)):
        start, end, step = draw(bounds), draw(bounds), draw(st.sampled_from([1, 2, -1, -3, 2**63 - 1]))
        rows.append([start, end, axis, step])
        # ONNX moves a start from before the beginning to the first element, also when going backwards.
        y = y.take(np.arange(x.shape[axis])[max(start, -x.shape[axis]) : end : step], axis)
    return "Slice", list(np.int64(rows).T.copy()), {}, y


def split(draw, x):
    axis = draw(axis_of(x.shape))
    cuts = sorted(draw(st.lists(st.integers(0, x.shape[axis]), min_size=1, max_size=3)))
    sizes = np.diff([0, *cuts, x.shape[axis]])
    return "Split", [sizes], {"axis": axis, "outputs": len(sizes)}, np.split(x, cuts, axis)


def split_in_two(draw, x):
    axis = draw(axis_of(x.shape))
    return "Split", [], {"axis": axis, "outputs": 2, "num_outputs": 2}, np.array_split(x, 2, axis)


def concat(draw, x):
    axis = draw(axis_of(x.shape))
    others = []
    for size in draw(st.lists(st.sampled_from([0, 1, 17]), max_size=2)):
        others.append(numbered([size if each == axis % x.ndim else n for each, n in enumerate(x.shape)], x.dtype))
    return "Concat", others, {"axis": axis}, np.concatenate([x, *others], axis)


def tile(draw, x):
    repeats = [draw(st.sampled_from([1, 2, 3, 0])) for _ in x.shape]
    return "Tile", [np.int64(repeats)], {}, np.tile(x, repeats)


def pad(draw, x):
    mode = draw(st.sampled_from(["constant", "reflect", "edge", "wrap"] if x.size else ["constant"]))
    axes, widths = draw(axes_of(x.shape)), np.zeros((x.ndim, 2), np.int64)
    widths[axes] = [[draw(st.integers(0, 4)), draw(st.integers(0, 4))] for _ in axes]
    value = draw(st.sampled_from([None, x.dtype.type(7)]))
    y = np.pad(x, widths, constant_values=value or 0) if mode == "constant" else np.pad(x, widths, mode)
    return "Pad", [widths[axes].T.ravel(), value, np.int64(axes)], {"mode": mode}, y


def crop_and_pad(draw, x):
    cut = draw(st.integers(0, x.shape[-1]))
    y = np.pad(x[..., cut:], [(0, 0)] * (x.ndim - 1) + [(0, 2)])
    return "Pad", [np.int64([-cut, 2]), None, np.int64([-1])], {}, y


def gather(draw, x):
    axis = draw(axis_of(x.shape))
    indices = indices_into(draw, x.shape[axis], draw(shapes(0, 2, smallest=0)))
    return (
        "Gather",
        [indices.astype(draw(st.sampled_from([np.int32, np.int64])))],
        {"axis": axis},
        x.take(indices, axis),
    )


def gather_elements(draw, x):
    axis = draw(axis_of(x.shape)) % x.ndim
    shape = [draw(st.integers(min(size, 1), 17 if each == axis else size)) for each, size in enumerate(x.shape)]
    indices = indices_into(draw, x.shape[axis], shape)
    places = list(np.indices(shape))
    places[axis] = indices
    return "GatherElements", [indices], {"axis": axis}, x[*places]


def gather_nd(draw, x):
    batch = draw(st.integers(0, x.ndim - 1))
    depth = draw(st.integers(1, x.ndim - batch))
    shape = (*x.shape[:batch], *draw(shapes(0, 1, smallest=0)))
    indices = indices_into(draw, x.shape[batch : batch + depth], (*shape, depth))
    return "GatherND", [indices], {"batch_dims": batch}, x[*np.indices(shape)[:batch], *np.moveaxis(indices, -1, 0)]


def trilu(draw, x):
    assume(x.ndim > 1)
    k, upper = draw(st.integers(-4, 17) | st.none()), draw(flags)
    return "Trilu", [k if k is None else np.int64(k)], {"upper": upper}, (np.triu if upper else np.tril)(x, k or 0)


def assert_moves(draw, x, move):
    layout = draw(layouts)
    x = Node("Identity", x, layout=layout).inputs[0]
    op_type, operands, attributes, expected = move(draw, x)
    weights = draw(st.sampled_from([(), range(1, 5), range(1, 5), (0,), range(5)]))
    actual = Node(op_type, x, *operands, layout=layout, weights=weights, **attributes).run()
    assert_same_bytes(actual, expected if isinstance(expected, list) else [expected])


@pytest.mark.parametrize(
    "move",
    [
        *(reshape, reshape_with_a_copied_size, flatten, squeeze, unsqueeze, transpose, expand, slice_),
        *(split, split_in_two, concat, tile, pad, crop_and_pad, gather, gather_elements, gather_nd, trilu),
    ],
)
@given(data=st.data(), shape=shapes() | shapes(smallest=0), dtype=st.sampled_from(DTYPES))
def test_elements_move_as_in_numpy(move, data, shape, dtype):
    assert_moves(data.draw, numbered(shape, dtype), move)


def depth_to_space(draw, x):
    n, c, h, w = x.shape
    mode = draw(st.sampled_from(["DCR", "CRD"]))
    if mode == "DCR":
        blocks = x.reshape(n, 2, 2, c // 4, h, w).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(n, c // 4, 2, 2, h, w).transpose(0, 1, 4, 2, 5, 3)
    return "DepthToSpace", [], {"blocksize": 2, "mode": mode}, blocks.reshape(n, c // 4, h * 2, w * 2)


def space_to_depth(draw, x):
    n, c, h, w = x.shape
    blocks = x.reshape(n, c, h // 2, 2, w // 2, 2).transpose(0, 3, 5, 1, 2, 4)
    return "SpaceToDepth", [], {"blocksize": 2}, blocks.reshape(n, c * 4, h // 2, w // 2)


@pytest.mark.parametrize("move", [depth_to_space, space_to_depth])
@given(data=st.data(), shape=st.sampled_from([(1, 4, 2, 2), (2, 12, 4, 18), (0, 8, 2, 6)]))
def test_blocks_move_as_in_numpy(move, data, shape):
    assert_moves(data.draw, numbered(shape), move)


@pytest.mark.parametrize("weights", [(), (1,)])
@pytest.mark.parametrize("index", [3, -4, 2**62, -(2**63)])
@pytest.mark.parametrize(("op_type", "rank"), [("Gather", 0), ("Gather", 1), ("GatherElements", 2), ("GatherND", 2)])
def test_an_index_out_of_range_is_an_error(op_type, rank, index, weights):
    with pytest.raises(atc_det.AtcError, match=r"E23002.*out of range"):
        Node(op_type, numbered((3, 2)), np.full([1] * rank, index), weights=weights).run()
