"""The operators that are built on products: transposed and deformed convolutions, determinants and recurrent cells."""

import math
from functools import partial

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.oracle.recurrent import CELLS, TAKE_ALPHA, TAKE_BETA
from tests.oracle.windows import Windows
from tests.runtime.operators.checks import (
    Node,
    assert_close_to_peer,
    assert_follows_oracle,
    onnx_reference,
    onnx_runtime,
)
from tests.runtime.operators.inputs import (
    batches,
    fills,
    flags,
    generators,
    integers,
    layouts,
    normal,
    one_of,
    whole,
    windows,
)


def filler(draw, for_peer):
    return partial(draw(fills(for_peer)), draw(generators))


def maybe(draw, value):
    return value if draw(flags) else None


@st.composite
def conv_transposes(draw, for_peer):
    _, geometry = draw(windows(for_peer))
    kernel, strides, fill = geometry["kernel_shape"], geometry["strides"], filler(draw, for_peer)
    sizes, (group, channels, filters) = draw(integers(len(kernel), 1, 3)), draw(integers(3, 1, 2))
    extra = [draw(st.integers(0, stride - 1)) for stride in strides]
    full = (np.array(sizes) - 1) * strides + (np.array(kernel) - 1) * geometry["dilations"] + 1 + extra
    if draw(one_of(0, 0, 1)):
        geometry |= {"pads": None, "output_shape": (full - draw(integers(len(kernel), 0, 3))).clip(1).tolist()}
    elif geometry["pads"]:
        assume((full > np.reshape(geometry["pads"], (2, -1)).sum(0)).all())
    x, w = fill((draw(batches(for_peer)), group * channels, *sizes)), fill((group * channels, filters, *kernel))
    options = {"group": group, "output_padding": extra, "weights": draw(one_of([], [1])), "layout": draw(layouts)}
    return Node("ConvTranspose", x, w, maybe(draw, fill(group * filters)), **geometry, **options)


def explicit_windows(draw, rank):
    kernel, strides, dilations = (draw(integers(rank, 1, 2)) for _ in range(3))
    sizes, geometry = draw(integers(rank, 3, 4)), {"strides": strides, "dilations": dilations}
    geometry["pads"] = draw(integers(2 * rank, 0, 1))
    return sizes, kernel, Windows(sizes, kernel, **geometry).shape, geometry


@st.composite
def col2ims(draw, for_peer):
    sizes, kernel, shape, geometry = explicit_windows(draw, draw(st.integers(1, 3)))
    x = filler(draw, for_peer)((draw(batches(for_peer)), 2 * math.prod(kernel), math.prod(shape)))
    return Node("Col2Im", x, sizes, kernel, layout=draw(layouts), **geometry)


@st.composite
def deform_convs(draw, for_peer):
    sizes, kernel, shape, geometry = explicit_windows(draw, 2 if for_peer else draw(st.integers(1, 2)))
    fill, n, (group, offset_group) = filler(draw, for_peer), draw(batches(for_peer)), draw(integers(2, 1, 2))
    taps = offset_group * math.prod(kernel)
    x, w, offset = (
        fill((n, 4, *sizes)),
        fill((2, 4 // group, *kernel)),
        normal(draw(generators), (n, taps * len(sizes), *shape)),
    )
    options = {"group": group, "offset_group": offset_group, "layout": draw(layouts), **geometry}
    return Node("DeformConv", x, w, offset, maybe(draw, fill(2)), maybe(draw, fill((n, taps, *shape))), **options)


@st.composite
def dets(draw, for_peer):
    shape = *draw(st.lists(batches(for_peer), max_size=2)), *[draw(st.integers(1, 5))] * 2
    return Node("Det", filler(draw, for_peer)(shape), layout=draw(layouts))


@st.composite
def cells(draw, for_peer, op_type):
    direction, fill = draw(one_of("forward", "reverse", "bidirectional")), filler(draw, for_peer)
    (steps, width, size), n, d = draw(integers(3, 1, 3)), draw(batches(for_peer)), 1 + (direction == "bidirectional")
    rows, layout = size * {"RNN": 1, "GRU": 3, "LSTM": 4}[op_type], 0 if for_peer else draw(flags)
    x, state = fill((n, steps, width) if layout else (steps, n, width)), (n, d, size) if layout else (d, n, size)
    # ONNX Runtime zeroes the states of a sample with no steps.
    optional = [fill((d, 2 * rows)), np.int32(draw(integers(n, int(for_peer), steps))), fill(state)]
    options = {"hidden_size": size, "direction": direction, "clip": draw(one_of(None, 0.6)), "outputs": 2}
    if op_type == "LSTM":
        optional += [fill(state), fill((d, 3 * size))]
        options |= {"input_forget": draw(flags), "outputs": 3}
    if op_type == "GRU":
        options["linear_before_reset"] = draw(flags)
    if draw(flags):
        choices = one_of("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus", *TAKE_ALPHA)
        names = options["activations"] = [draw(choices) for _ in range(d * len(CELLS[op_type][1]))]
        # ONNX Runtime's RNN looks a parameter up by the activation's position.
        for key, takers in ("activation_alpha", TAKE_ALPHA), ("activation_beta", TAKE_BETA):
            takers = names if for_peer and op_type == "RNN" and names[-1] not in takers else takers
            assume(not (for_peer and op_type == "RNN" and names[0] not in takers))
            options[key] = [draw(one_of(0.3, 0.8)) for name in names if name in takers] or None
    inputs = x, fill((d, rows, width)), fill((d, rows, size)), *(maybe(draw, array) for array in optional)
    options |= {"layout": draw(layouts), "attributes": {"layout": layout}, "weights": draw(one_of([], [1, 2]))}
    return Node(op_type, *inputs, **options)


CASES = {
    "ConvTranspose": conv_transposes,
    "Col2Im": col2ims,
    "DeformConv": deform_convs,
    "Det": dets,
    **{name: partial(cells, op_type=name) for name in CELLS},
}


@pytest.mark.parametrize("name", CASES)
@given(data=st.data())
def test_they_follow_the_oracle(name, data):
    assert_follows_oracle(data.draw(CASES[name](False)))


@pytest.mark.parametrize("name", CASES)
@given(data=st.data())
def test_another_runtime_is_close(name, data):
    # ONNX Runtime's Col2Im misplaces elements of some 1-D and 3-D images.
    assert_close_to_peer(data.draw(CASES[name](True)), onnx_reference if name == "Col2Im" else onnx_runtime)


@pytest.mark.parametrize("weights", [[], [1, 2]])
def test_long_products_are_cut_into_blocks_only_with_a_weight(weights):
    fill = partial(normal, np.random.default_rng(0))
    assert_follows_oracle(Node("ConvTranspose", fill((1, 300, 2)), fill((300, 2, 2)), fill(2), weights=weights))
    assert_follows_oracle(
        Node("GRU", fill((2, 1, 300)) / 16, fill((1, 6, 300)), fill((1, 6, 2)), hidden_size=2, weights=weights)
    )


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32, np.uint64])
@pytest.mark.parametrize(("op_type", "options"), [("MatMul", {}), ("Gemm", {}), ("Einsum", {"equation": "ik,kj->j"})])
@settings(max_examples=5)
@given(sizes=integers(3, 0, 9), random=generators, layout=layouts)
def test_integer_products_wrap(op_type, options, dtype, sizes, random, layout):
    shapes = [sizes[:2], sizes[1:], sizes[2:]][: 3 if op_type == "Gemm" else 2]
    assert_follows_oracle(Node(op_type, *(whole(random, shape, dtype) for shape in shapes), layout=layout, **options))


@pytest.mark.parametrize(("op_type", "rows"), [("RNN", 2), ("GRU", 6), ("LSTM", 8)])
def test_the_batch_first_layout_is_close_to_the_reference(op_type, rows):
    inputs = (normal(np.random.default_rng(0), shape) for shape in [(3, 5, 4), (1, rows, 4), (1, rows, 2)])
    assert_close_to_peer(Node(op_type, *inputs, hidden_size=2, outputs=2, attributes={"layout": 1}), onnx_reference)
