"""Copies and resizes at sizes that cross vectors, tiles and tasks. Sizes are declared, or left for each call to say."""

import itertools

import numpy as np
import pytest

from tests.oracle.resize import resize
from tests.support import assert_same_bytes, open_session, parse

NAMES = {np.float32: "float", np.uint8: "uint8", np.int64: "int64", np.float64: "double"}
RANDOM = np.random.default_rng(0)


def run(body, x, is_declared=True, outputs="y", **weights):
    sizes = ", ".join(str(size) if is_declared else f"d{axis}" for axis, size in enumerate(x.shape))
    name = NAMES[x.dtype.type]
    results = ", ".join(f"{name}[] {each}" for each in outputs)
    text = f"g ({name}[{sizes}] x) => ({results}) {{ {body} }}"
    return open_session(parse(text, 21, {key: np.asarray(each) for key, each in weights.items()})).run(None, {"x": x})


def image(shape, dtype):
    return RANDOM.uniform(0, 255, shape).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("is_declared", [True, False])
@pytest.mark.parametrize("channels", [1, 2, 3, 5, 8, 15, 16, 17, 33])
def test_rows_of_every_length(channels, is_declared, dtype):
    x, picks = image((19, 283, channels), dtype), RANDOM.integers(-283, 283, 300)
    body = """a = Transpose<perm = [2, 0, 1]>(x)  b = Transpose<perm = [0, 2, 1]>(x)  c = Concat<axis = 2>(x, x)
        d = Tile(x, repeats)  e = Pad(x, pads)  f = Gather<axis = 1>(x, picks)  g = Slice(x, last, first, last, last)
        pixel = Gather<axis = 1>(x, zero)  h = Add(x, pixel)  i = Expand(pixel, wide)  j = Pad<mode = "edge">(x, pads)
        k = Pad<mode = "reflect">(x, pads)  l = Pad<mode = "wrap">(x, pads)"""
    widths = [(2, 0), (1, 40), (0, channels - 1)]
    weights = {"repeats": [1, 2, 3], "pads": np.transpose(widths).ravel(), "last": [-1], "first": [-99], "zero": [0]}
    expected = [x.transpose(2, 0, 1), x.transpose(0, 2, 1), np.tile(x, 2), np.tile(x, (1, 2, 3)), np.pad(x, widths)]
    expected += [x[:, picks], x[..., ::-1], x + x[:, :1], x[:, :1].repeat(700, 1)]
    expected += [np.pad(x, widths, mode) for mode in ("edge", "reflect", "wrap")]
    assert_same_bytes(run(body, x, is_declared, "abcdefghijkl", picks=picks, wide=[700, 1], **weights), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.float64])
@pytest.mark.parametrize(
    ("shape", "sizes", "options"),
    [
        ((2, 3, 37, 41), (2, 3, 50, 2100), {}),
        ((1, 30, 50, 3), (1, 71, 700, 3), {"mode": "cubic"}),
        ((2, 9, 7, 19), (2, 20, 120, 19), {}),
        ((3, 4, 2100), (5, 3, 2100), {"mode": "cubic", "exclude_outside": 1}),
        ((2, 400, 90), (2, 5, 20), {"antialias": 1}),
        ((5, 2, 6, 7), (8, 2, 11, 3), {}),
        ((5, 4, 6), (8, 4, 9), {}),
    ],
    ids=str,
)
def test_interpolation_follows_the_oracle(shape, sizes, options, dtype):
    x, options = image(shape, dtype), {"mode": "linear"} | options
    attributes = ", ".join(f"{name} = {value!r}" for name, value in options.items()).replace("'", '"')
    expected = resize(x, sizes=np.int64(sizes), **options)
    assert_same_bytes(run(f"y = Resize<{attributes}>(x, , , sizes)", x, False, sizes=sizes), [expected])


@pytest.mark.parametrize("rounding", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
def test_whole_scales_take_the_nearest_by_the_recipe(rounding):
    x = np.arange(301, dtype=np.float32)
    for transform, scale in itertools.product(["asymmetric", "half_pixel", "half_pixel_symmetric"], [2, 3, 7]):
        options = {"nearest_mode": rounding, "coordinate_transformation_mode": transform}
        body = f'y = Resize<nearest_mode = "{rounding}", coordinate_transformation_mode = "{transform}">(x, , s)'
        assert_same_bytes(run(body, x, False, s=np.float32([scale])), [resize(x, None, np.float32([scale]), **options)])


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("scales", [(1, 1, 2), (1, 2, 2), (2, 3, 2), (2, 2, 1)], ids=str)
def test_doubling_keeps_every_bit(scales, dtype):
    name = dtype.replace("float32", "float")
    body = "y = Resize(x, , s)  t = Transpose<perm = [2, 0, 1]>(x)  z = Resize(t, , s)  w = Abs(y)"
    text = f"g ({name}[a, b, c] x) => ({name}[] y, {name}[] z, {name}[] w) {{ {body} }}"
    session = open_session(parse(text, 21, {"s": np.float32(scales)}))
    for shape in (3, 19, 283), (2, 5, 7), (1, 1, 1), (4, 1, 33), (2, 9, 1), (0, 3, 4):
        x = (RANDOM.integers(0, 0x7F800000, shape) | RANDOM.integers(0, 2, shape) << 31).astype("u4").view(dtype)
        y, z = (v.repeat(scales[0], 0).repeat(scales[1], 1).repeat(scales[2], 2) for v in (x, x.transpose(2, 0, 1)))
        assert_same_bytes(session.run(None, {"x": x}), [y, z, abs(y)])


@pytest.mark.parametrize("size", [2**20 // 3, 2**23 // 3 + 999])
def test_a_long_axis_repeats_only_as_far_as_float32_does(size):
    x = np.arange(size, dtype=np.float32)
    places = (np.arange(3 * size, dtype=np.float32) + 0.5) / 3 - 0.5
    nearest = x[np.ceil(np.float64(places) - 0.5).clip(0, size - 1).astype(int)]
    assert_same_bytes(run("y = Resize(x, , s)", x, False, s=np.float32([3])), [nearest])
