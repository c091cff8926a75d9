"""Every way of planning a pool or a convolution gives the same bytes, whichever the costs favour."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from atc_det.runtime.operators import convolution, overlap, pools
from atc_det.runtime.planning import phases, sliding
from atc_det.runtime.planning.windows import CHANNELS
from tests.runtime.operators.checks import Node, assert_follows_oracle, assert_sample_follows_oracle
from tests.runtime.operators.inputs import all_fills, flags, generators, integers, layouts, normal, one_of
from tests.support import assert_same_bytes, open_session, parse


def run_with_lanes(node, axis):
    with pytest.MonkeyPatch.context() as patch:
        for module, chooser in (sliding, "cheapest_lanes"), (convolution, "filter_lanes"), (phases, "filter_lanes"):
            patch.setattr(module, chooser, lambda *_: axis)
        patch.setattr(phases, "_MAX_WASTE", np.inf)
        return node.run()


@st.composite
def geometries(draw, most_taps):
    """The sizes of an image, of which one may be at the edge of a vector or a task; a kernel; and its spacing."""
    rank = draw(st.integers(1, 3))
    kernel, dilations = draw(integers(rank, 1, most_taps[rank - 1])), draw(integers(rank, 1, 2))
    sizes = [(k - 1) * d + draw(st.integers(1, 4)) for k, d in zip(kernel, dilations, strict=True)]
    sizes[draw(st.integers(0, rank - 1))] += draw(one_of(0, 14, 30, 63, 130, 4200 if rank == 1 else 0))
    strides = [draw(one_of(1, 1, 2, 3, 4, 5)) for _ in kernel]
    pads = [draw(st.integers(0, k)) for k in kernel * 2] if draw(flags) else None
    return sizes, kernel, {"strides": strides, "dilations": dilations, "pads": pads, "layout": draw(layouts)}


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool"])
@settings(max_examples=40)
@given(geometries([300, 18, 4]), all_fills, generators, integers(2, 1, 3), flags)
def test_pools_along_any_axis(op_type, geometry, fill, random, leading, ceil_mode):
    sizes, kernel, options = geometry
    node = Node(op_type, fill(random, (*leading, *sizes)), kernel_shape=kernel, ceil_mode=ceil_mode, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pools, "_two_passes", lambda *_: None)
        expected = run_with_lanes(node, CHANNELS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pools, "_MUCH_OVERLAP", 0)
        for axis in range(1, 2 + len(sizes)):
            assert_same_bytes(run_with_lanes(node, axis), expected)


@settings(max_examples=60)
@given(geometries([300, 18, 4]), all_fills, generators, integers(4, 1, 3), one_of([], [1]), one_of("f4", "f4", "f8"))
def test_convolutions_along_any_axis(geometry, fill, random, counts, weights, dtype):
    (sizes, kernel, options), (samples, group, depth, filters) = geometry, counts
    shapes = (samples, group * depth, *sizes), (group * filters, depth, *kernel), group * filters
    node = Node("Conv", *(fill(random, s).astype(dtype) for s in shapes), group=group, weights=weights, **options)
    expected = run_with_lanes(node, CHANNELS)
    for axis in range(2, 2 + len(sizes)):
        assert_same_bytes(run_with_lanes(node, axis), expected)


@settings(max_examples=80)
@given(geometries([9, 5, 3]), all_fills, generators, one_of(1, 2, 17), one_of(1, 1, 3, 40), one_of(1, 1, 2, 19), flags)
def test_phases_give_the_bytes_of_an_overlap_add(geometry, fill, random, group, depth, filters, extra):
    sizes, kernel, options = geometry
    assume(np.prod(sizes) * group * max(depth, filters) < 50000)
    options["strides"] = np.minimum(options["strides"], kernel).tolist()
    options["output_padding"] = [extra * (stride - 1) for stride in options["strides"]]
    options["pads"] = options["pads"] and [min(pad, (min(sizes) - 1) // 2) for pad in options["pads"]]
    shapes = (2, group * depth, *sizes), (group * depth, filters, *kernel), group * filters
    x, w, bias = (fill(random, shape) for shape in shapes)
    node = Node("ConvTranspose", x, np.where(np.isfinite(w), w, 1), bias, group=group, weights=[1], **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(overlap, "has_phases", lambda *_: False)
        expected = node.run()
    for axis in CHANNELS, 1 + len(sizes):
        assert_same_bytes(run_with_lanes(node, axis), expected)


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_transposed_tap_that_lands_nowhere_adds_nothing(value):
    x, w = (normal(np.random.default_rng(0), shape) for shape in [(1, 1, 40), (1, 1, 4)])
    w[..., -1] = value
    assert_follows_oracle(Node("ConvTranspose", x, w, strides=[2], weights=[1]))


@pytest.mark.parametrize("taps", [5, 256, 257, 600])
def test_a_long_filter_stored_at_half_width(taps):
    random = np.random.default_rng(0)
    w = random.integers(-99, 99, (2, 1, taps)).astype(np.float32)
    assert_sample_follows_oracle(Node("Conv", normal(random, (1, 1, 900)), w, weights=[1]))


@pytest.mark.parametrize("channels", [1, 16])
def test_each_phase_reads_its_own_part_of_a_residual(channels):
    random, layer = np.random.default_rng(0), "ConvTranspose<strides = [2, 3], pads = [1, 0, 0, 1]>(x, w)"
    weights = {"w": normal(random, (2, channels, 3, 4))}
    x, skip = normal(random, (2, 2, 9, 40)), normal(random, (2, channels, 18, 120))
    alone = parse(f"g (float[2, 2, 9, 40] x) => (float[] y) {{ y = {layer} }}", weights=weights)
    inputs = f"float[2, 2, 9, 40] x, float{list(skip.shape)} skip"
    fused = parse(f"g ({inputs}) => (float[] y) {{ t = {layer}  y = Sub(skip, t) }}", weights=weights)
    expected = skip - open_session(alone).run(None, {"x": x})[0]
    assert_same_bytes(open_session(fused).run(None, {"x": x, "skip": skip}), [expected])


@pytest.mark.parametrize("pads", [[3, 3], [6, 0], [0, 2], [7, 1]])
@pytest.mark.parametrize("length", [6, 7, 50])
def test_a_signal_read_in_place_has_its_ends_padded(pads, length, monkeypatch):
    monkeypatch.setattr(convolution, "_CACHED_ELEMENTS", 0)
    x, w = (normal(np.random.default_rng(0), shape) for shape in [(2, 6, length), (32, 3, 3)])
    options = {"group": 2, "dilations": [3], "pads": pads, "weights": [1], "layout": "channels last"}
    assert_sample_follows_oracle(node := Node("Conv", x, w, **options))
    assert_same_bytes(node.run(), Node("Conv", x, w, **options | {"layout": "dense"}).run())


@pytest.mark.parametrize(("taps", "stride", "dilation"), [(24, 1, 1), (101, 1, 2), (103, 2, 1), (700, 3, 1)])
@pytest.mark.parametrize(("before", "after", "ceil_mode"), [(0, 0, 0), (23, 20, 0), (0, 7, 1)])
def test_a_long_maximum_is_one_of_short_ones(taps, stride, dilation, before, after, ceil_mode):
    x = normal(np.random.default_rng(0), (1, 1, 1601))
    options = {"strides": [stride], "dilations": [dilation], "pads": [before, after], "ceil_mode": ceil_mode}
    assert_follows_oracle(Node("MaxPool", x, kernel_shape=[taps], **options))


@pytest.mark.parametrize(("channels", "stride"), [(3, 2), (17, 2), (17, 16)])
@settings(max_examples=4)
@given(all_fills, generators, layouts)
def test_a_depthwise_transposed_convolution_with_fed_weights(channels, stride, fill, random, layout):
    x, w = fill(random, (2, channels, 2, 3)), fill(random, (channels, 1, 2, stride + 1))
    assert_follows_oracle(Node("ConvTranspose", x, w, group=channels, strides=[1, stride], layout=layout))
