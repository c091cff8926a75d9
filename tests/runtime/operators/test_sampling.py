import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.runtime.operators.checks import Node, assert_close_to_peer, assert_follows_oracle, onnx_reference
from tests.runtime.operators.inputs import batches, fills, flags, generators, integers, layouts, normal, one_of, whole

TRANSFORMATIONS = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"]
factors = one_of(2, 0.5, 1, 1.5, 0.7, 3, 1.3, 0.4)


def image(draw, for_peer, rank=2):
    return draw(fills(for_peer))(draw(generators), (draw(batches(for_peer)), 2, *draw(integers(rank, 3, 7))))


@st.composite
def resizes(draw, for_peer, opset):
    x, mode = image(draw, for_peer), draw(one_of("linear", "nearest", "cubic"))
    extra = "half_pixel_symmetric" if opset == 19 else "tf_half_pixel_for_nn"
    transformation = draw(one_of(*TRANSFORMATIONS, extra))
    options = {"mode": mode, "coordinate_transformation_mode": transformation, "opset": opset}
    # ONNX Runtime ignores negative axes when it keeps the aspect ratio.
    axes = draw(one_of(None, [2, 3], [3, 2] if for_peer else [-1, -2])) if opset == 19 else None
    if mode == "nearest":
        options["nearest_mode"] = draw(one_of("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"))
    else:
        options["antialias"] = draw(flags) if opset == 19 else None
    if mode == "cubic":
        options |= {"cubic_coeff_a": draw(one_of(None, -0.5)), "exclude_outside": draw(flags)}
    kept = 0 if axes else 2
    roi, scales, sizes = np.float32([]), np.float32([1] * kept + [draw(factors), draw(factors)]), None
    if len(x) and draw(flags):
        scales, sizes = None, np.int64([*x.shape[:kept], *draw(integers(2, 1, 9))])
        options["keep_aspect_ratio_policy"] = draw(one_of("stretch", "not_larger", "not_smaller")) if axes else None
    if transformation == "tf_crop_and_resize":
        roi = np.float32([0] * kept + [draw(one_of(0.1, -0.3)), 0.213] + [1] * kept + [0.9, draw(one_of(0.7, 1.171))])
        options["extrapolation_value"] = 7.0
    if not for_peer and draw(one_of(0, 0, 1)):
        x = whole(draw(generators), x.shape, np.uint8)
    if scales is None and opset == 11:
        scales = np.float32([])
    return Node("Resize", x, roi, scales, sizes, layout=draw(layouts), weights=[1, 2, 3], axes=axes, **options)


@st.composite
def old_resizes(draw, for_peer, op_type):
    scales = np.float32([1, 1, draw(factors), draw(factors)]).clip(op_type == "Upsample")
    options = {"mode": draw(one_of("nearest", "linear")), "opset": 9 if op_type == "Upsample" else 10}
    return Node(op_type, image(draw, for_peer), scales, layout=draw(one_of("dense", "transposed")), **options)


@st.composite
def grid_samples(draw, for_peer):
    mode, random = draw(one_of("linear", "nearest", "cubic")), draw(generators)
    rank = draw(st.integers(2, 2 if mode == "cubic" else 3) if for_peer else st.integers(1, 3))
    x = image(draw, for_peer, rank)
    grid = normal(random, (len(x), *draw(integers(rank, 1, 3)), rank))
    if not for_peer and draw(flags):
        grid = np.rint(grid * 4) / 2
    options = {"padding_mode": draw(one_of("zeros", "border", "reflection")), "align_corners": draw(flags)}
    return Node("GridSample", x, grid, layout=draw(layouts), mode=mode, **options)


def regions(draw, for_peer):
    x, random, count = image(draw, for_peer), draw(generators), draw(batches(for_peer))
    assume(len(x))
    corners = np.sort(random.uniform(-2, 9, (count, 2, 2)), 1).reshape(count, 4).astype(np.float32)
    return x, np.rint(corners) if not for_peer and draw(flags) else corners, random.integers(len(x), size=count)


@st.composite
def roi_aligns(draw, for_peer):
    options = {
        "opset": st.just(21),
        "mode": one_of("avg", "max"),
        "output_height": st.integers(1, 3),
        "output_width": st.integers(1, 3),
        "sampling_ratio": st.integers(0, 3),
        "spatial_scale": one_of(1.0, 0.5, 0.7),
        "coordinate_transformation_mode": one_of("half_pixel", "output_half_pixel"),
    }
    return Node("RoiAlign", *regions(draw, for_peer), layout=draw(layouts), **draw(st.fixed_dictionaries(options)))


@st.composite
def max_roi_pools(draw, for_peer):
    x, corners, batch = regions(draw, for_peer)
    options = {"pooled_shape": draw(integers(2, 1, 3)), "spatial_scale": draw(one_of(1.0, 0.5)), "opset": 21}
    return Node("MaxRoiPool", x, np.float32(np.column_stack([batch, corners])), layout=draw(layouts), **options)


@st.composite
def dfts(draw, for_peer):
    parts, inverse = draw(st.integers(1, 2)), draw(flags)
    x = draw(fills(for_peer))(draw(generators), (draw(batches(for_peer)), *draw(integers(2, 1 + inverse, 5)), parts))
    options = {"inverse": inverse, "onesided": draw(flags) if parts == 1 + inverse else 0}
    length, axis = draw(one_of(None, 1, 3, 4, 7)), draw(one_of(1, 2, -2, -3))
    if draw(flags):
        return Node("DFT", x, length, layout=draw(layouts), opset=17, axis=axis, **options)
    return Node("DFT", x, length, axis, layout=draw(layouts), **options)


@st.composite
def stfts(draw, for_peer):
    parts, n, random = draw(st.integers(1, 2)), draw(st.integers(1, 6)), draw(generators)
    x = draw(fills(for_peer))(random, (draw(batches(for_peer)), n + draw(st.integers(0, 6)), parts))
    window, length = draw(one_of((normal(random, n), None), (None, n), (normal(random, n), n)))
    onesided = draw(flags) if parts == 1 else 0
    return Node("STFT", x, draw(st.integers(1, 3)), window, length, layout=draw(layouts), onesided=onesided)


CASES = {
    "Resize 19": lambda for_peer: resizes(for_peer, 19),
    "Resize 11": lambda for_peer: resizes(for_peer, 11),
    "Resize 10": lambda for_peer: old_resizes(for_peer, "Resize"),
    "Upsample": lambda for_peer: old_resizes(for_peer, "Upsample"),
    "GridSample": grid_samples,
    "RoiAlign": roi_aligns,
    "MaxRoiPool": max_roi_pools,
    "DFT": dfts,
    "STFT": stfts,
}


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=30)
@given(data=st.data())
def test_they_follow_the_oracle(name, data):
    assert_follows_oracle(data.draw(CASES[name](False)))


def onnx_runtime_skips_work(node):
    """It copies an input that keeps its shape, and does not crop an axis that keeps its size."""
    kept = np.equal(node.inputs[0].shape, node.oracle()[0].shape)[2:]
    return kept.any() if node.options.get("coordinate_transformation_mode") == "tf_crop_and_resize" else kept.all()


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=30)
@given(data=st.data())
def test_another_runtime_is_close(name, data):
    node = data.draw(CASES[name](True))
    if node.op_type in ("Resize", "Upsample") and onnx_runtime_skips_work(node):
        assume(node.options["opset"] > 10 and node.options["coordinate_transformation_mode"] == "tf_crop_and_resize")
        assert_close_to_peer(node, onnx_reference)
    elif node.options.get("inverse") and node.options["onesided"]:
        assert_close_to_peer(node, onnx_reference)  # ONNX Runtime differs from NumPy when given too many points.
    else:
        assert_close_to_peer(node)
