"""Arrays and attributes for the tests. Hypothesis draws shapes and seeds, and NumPy fills the arrays."""

import numpy as np
from hypothesis import strategies as st

from tests.runtime.operators.checks import LAYOUTS

LARGEST, SMALLEST = np.finfo(np.float32).max, np.finfo(np.float32).smallest_subnormal
SPECIALS = np.float32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, -np.nan, LARGEST, -LARGEST, SMALLEST, -SMALLEST])

layouts = st.sampled_from(LAYOUTS)
flags = st.integers(0, 1)
generators = st.integers(0, 2**16).map(np.random.default_rng)


def normal(random, shape):
    return random.standard_normal(shape, np.float32)


def scattered(random, shape):
    """Sizes so far apart that float64 cannot add them exactly."""
    return np.ldexp(normal(random, shape), random.integers(-60, 40, shape, np.int32))


def tiny(random, shape):
    """Products of two of these are subnormal, or underflow."""
    return np.ldexp(normal(random, shape), random.integers(-85, -68, shape, np.int32))


def tied(random, shape):
    return random.choice(np.float32([-1, -0.0, 0]), shape)


def spiked(random, shape):
    """Few enough special values that some results stay finite."""
    x = np.array(normal(random, shape))
    if x.size:
        x.flat[random.integers(x.size, size=3)] = random.choice(SPECIALS, 3)
    return x


def whole(random, shape, dtype):
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)


ordinary_fills = st.just(normal)
all_fills = st.sampled_from([normal, scattered, tiny, tied, spiked])


@st.composite
def shapes(draw, min_rank=1, max_rank=4, smallest=1, edges=(15, 16, 17, 33, 63, 64, 65)):
    """Small sizes, and at most one at the edge of a vector or a chunk."""
    shape = draw(st.lists(st.integers(smallest, 3), min_size=min_rank, max_size=max_rank))
    if shape and draw(st.booleans()):
        shape[draw(st.integers(0, len(shape) - 1))] = draw(st.sampled_from(edges))
    return tuple(shape)


def axis_of(shape):
    return st.integers(-len(shape), len(shape) - 1)


def axes_of(shape, min_size=1):
    return st.lists(axis_of(shape), min_size=min_size, max_size=len(shape), unique_by=lambda axis: axis % len(shape))


@st.composite
def windows(draw, for_onnx_runtime=False):
    """The sizes of an image, and the attributes of windows that each touch it."""
    rank = draw(st.integers(1, 3))
    auto_pad = draw(st.sampled_from(["NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]))
    kernel = [draw(st.integers(1, 5 - rank)) for _ in range(rank)]
    # ONNX Runtime mishandles SAME padding with dilation, or with a stride longer than the kernel.
    is_plain = for_onnx_runtime and "SAME" in auto_pad
    strides = [draw(st.integers(1, k if is_plain else 3)) for k in kernel]
    dilations = [draw(st.integers(1, 1 if is_plain else 2)) for _ in kernel]
    sizes = [(k - 1) * d + 1 + draw(st.integers(0, 8 // rank**2 + 1)) for k, d in zip(kernel, dilations, strict=True)]
    pads = [draw(st.integers(0, k - 1)) for k in kernel * 2] if auto_pad == "NOTSET" else None
    return sizes, {
        "kernel_shape": kernel,
        "strides": strides,
        "dilations": dilations,
        "pads": pads,
        "auto_pad": auto_pad,
    }


def one_of(*choices):
    return st.sampled_from(choices)


def integers(count, lowest, highest):
    return st.lists(st.integers(lowest, highest), min_size=count, max_size=count)


def batches(for_peer):
    """Other runtimes are unreliable on empty tensors."""
    return one_of(2, 1, 3) if for_peer else one_of(2, 1, 3, 2, 0)


def fills(for_peer):
    return ordinary_fills if for_peer else all_fills
