"""Operands that do not fit give an AtcError, when compiling or when running."""

import numpy as np
import pytest

import atc_det
from atc_det.runtime.operators.dispatch import UNFORESEEN
from tests.support import assert_same_bytes, run_node


def f(*shape):
    return np.ones(shape, np.float32)


def u(*shape):
    return np.ones(shape, np.uint8)


def i(*shape):
    return np.zeros(shape, np.int64)


IMAGE, CELL = f(1, 2, 4, 4), [f(3, 2, 4), f(1, 8, 4), f(1, 8, 2)]
CASES = {
    "ConvTranspose: channels": ([IMAGE, f(3, 1, 2, 2)], {}),
    "ConvTranspose: groups": ([f(1, 3, 4), f(3, 1, 2)], {"group": 2}),
    "ConvTranspose: bias": ([IMAGE, f(2, 2, 2, 2), f(3)], {}),
    "ConvTranspose: pads": ([f(1, 1, 2), f(1, 1, 2)], {"pads": [3, 3]}),
    "Col2Im: columns": ([f(1, 4, 5), [3, 3], [2, 2]], {}),
    "Col2Im: channels": ([f(1, 5, 4), [3, 3], [2, 2]], {}),
    "Col2Im: empty block": ([f(1, 4, 4), [3, 3], [0, 2]], {}),
    "DeformConv: offsets": ([IMAGE, f(1, 2, 2, 2), f(1, 6, 3, 3)], {}),
    "DeformConv: batch": ([f(2, 2, 4, 4), f(1, 2, 2, 2), f(1, 8, 3, 3)], {}),
    "DeformConv: mask": ([IMAGE, f(1, 2, 2, 2), f(1, 8, 3, 3), None, f(1, 3, 3, 3)], {}),
    "DeformConv: mask's axes": ([IMAGE, f(1, 2, 2, 2), f(1, 8, 3, 3), None, f(1, 3, 3, 4)], {}),
    "DeformConv: offsets' axes": ([IMAGE, f(1, 2, 2, 2), f(2, 4, 3, 3)], {}),
    "DeformConv: filters": ([IMAGE, f(3, 1, 2, 2), f(1, 8, 3, 3)], {"group": 2}),
    "Det: not square": ([f(2, 3)], {}),
    "LSTM: width": ([f(3, 2, 5), *CELL[1:]], {"hidden_size": 2}),
    "LSTM: size": (CELL, {"hidden_size": 3}),
    "LSTM: directions": (CELL, {"hidden_size": 2, "direction": "bidirectional"}),
    "LSTM: bias": ([*CELL, f(1, 15)], {"hidden_size": 2}),
    "LSTM: long sample": ([*CELL, None, np.int32([4, 1])], {"hidden_size": 2}),
    "LSTM: negative length": ([*CELL, None, np.int32([-1, 1])], {"hidden_size": 2}),
    "LSTM: lengths": ([*CELL, None, np.int32([1, 1, 1])], {"hidden_size": 2}),
    "LSTM: state": ([*CELL, None, None, f(1, 3, 2)], {"hidden_size": 2}),
    "LSTM: activations": (CELL, {"hidden_size": 2, "activations": ["Tanh"]}),
    "ScatterElements: high index": ([f(3), [3], f(1)], {}),
    "ScatterElements: low index": ([f(3), [-4], f(1)], {"reduction": "add"}),
    "ScatterElements: updates": ([f(3), [0, 1], f(3)], {}),
    "ScatterElements: other axis": ([f(3, 2), i(1, 3), f(1, 3)], {}),
    "ScatterND: index": ([f(3, 2), [[0, 2]], f(1)], {}),
    "ScatterND: depth": ([f(3), [[0, 0]], f(1)], {}),
    "ScatterND: updates": ([f(3, 2), [[0]], f(1, 3)], {}),
    "TensorScatter: past the end": ([f(1, 3, 2), f(1, 2, 2), [2]], {}),
    "TensorScatter: negative start": ([f(1, 3, 2), f(1, 2, 2), [-1]], {}),
    "TensorScatter: starts": ([f(2, 3, 2), f(2, 2, 2), [0, 0, 0]], {}),
    "TensorScatter: updates": ([f(1, 3, 2), f(1, 2, 3)], {}),
    "MaxUnpool: index": ([f(1, 1, 2), [[[0, 9]]]], {"kernel_shape": [2]}),
    "MaxUnpool: negative index": ([f(1, 1, 2), [[[0, -1]]]], {"kernel_shape": [2]}),
    "MaxUnpool: indices": ([f(1, 1, 2), i(1, 1, 3)], {"kernel_shape": [2]}),
    "TopK: too many": ([f(3), [4]], {"outputs": 2}),
    "TopK: negative": ([f(3), [-1]], {"outputs": 2}),
    "CumSum: axis": ([f(3), 1], {}),
    "OneHot: depth": ([[0], -1, f(2)], {}),
    "OneHot: values": ([[0], 2, f(1)], {}),
    "NonMaxSuppression: scores": ([f(1, 3, 4), f(1, 1, 5), 2], {}),
    "NonMaxSuppression: corners": ([f(1, 3, 3), f(1, 1, 3), 2], {}),
    "Resize: count of scales": ([IMAGE, None, f(3)], {}),
    "Resize: negative scale": ([IMAGE, None, -f(4)], {}),
    "Resize: NaN scale": ([IMAGE, None, f(4) * np.nan], {}),
    "Resize: infinite scale": ([IMAGE, None, f(4) * np.inf], {}),
    "Resize: negative size": ([IMAGE, None, None, [1, 2, -1, 4]], {}),
    "Resize: from nothing": ([f(1, 0), None, None, [1, 2]], {"mode": "linear"}),
    "Resize: no region": ([IMAGE, None, f(4) * 2], {"coordinate_transformation_mode": "tf_crop_and_resize"}),
    "GridSample: batch": ([IMAGE, f(2, 3, 3, 2)], {}),
    "GridSample: coordinates": ([IMAGE, f(1, 3, 3, 3)], {}),
    "RoiAlign: batch index": ([IMAGE, f(1, 4), [1]], {}),
    "RoiAlign: negative batch index": ([IMAGE, f(1, 4), [-1]], {}),
    "RoiAlign: count": ([IMAGE, f(2, 4), [0]], {}),
    "RoiAlign: corners": ([IMAGE, f(1, 3), [0]], {}),
    "RoiAlign: NaN": ([IMAGE, f(1, 4) * np.nan, [0]], {}),
    "MaxRoiPool: batch index": ([IMAGE, f(1, 5)], {"pooled_shape": [2, 2]}),
    "MaxRoiPool: corners": ([IMAGE, f(1, 4) * 0], {"pooled_shape": [2, 2]}),
    "DFT: parts": ([f(1, 4, 3)], {}),
    "DFT: length": ([f(1, 4, 1), -1], {}),
    "DFT: axis": ([f(1, 4, 1), None, 2], {}),
    "STFT: step": ([f(1, 8, 1), 0, f(4)], {}),
    "STFT: window": ([f(1, 8, 1), 1, f(4), 3], {}),
    "QuantizeLinear: scales": ([f(2, 3), f(2), u(2)], {}),
    "DequantizeLinear: blocks": ([u(2, 8), f(2, 3)], {"block_size": 4}),
    "MatMulInteger: depth": ([u(2, 3), u(4, 2)], {}),
    "MatMulInteger: zero points": ([u(2, 3), u(3, 2), u(), u(3)], {}),
    "ConvInteger: channels": ([u(1, 2, 4), u(1, 3, 2)], {}),
    "Gather: index": ([f(3), [3]], {}),
    "Gather: from nothing": ([f(0), [0]], {}),
    "ReverseSequence: negative length": ([f(3, 1), [-1]], {}),
    "ReverseSequence: long sample": ([f(3, 1), [4]], {}),
    "Expand: past int64": ([f(1), [2**40, 2**40]], {}),
    "Expand: empty, but past int64": ([f(1), [2**62, 0, 2**62]], {}),
    "ConstantOfShape: past int64": ([[2**32, 2**32]], {}),
    "Reshape: a size that wraps to 0": ([f(0), [2**32, 2**32]], {}),
    "Reshape: empty, but past int64": ([f(0), [0, 2**62, 2**62]], {}),
    "Tile: past int64": ([f(1, 1), [2**62, 4]], {}),
    "Pad: past int64": ([f(2), [2**63 - 1, 2**63 - 1]], {}),
    "Pad: a table past memory": ([f(2), [2**44, 0]], {"mode": "edge"}),
    "Range: past int64": ([-(2**63), 2**63 - 1, 1], {}),
    "OneHot: past int64": ([i(2**17), 2**47, f(2)], {}),
    "AveragePool: tables past memory": ([IMAGE], {"kernel_shape": [2, 2], "pads": [2**20] * 4}),
    "Col2Im: endless": ([f(0, 2**40, 1), [2**20, 2**20], [2**20, 2**20]], {}),
    "SplitToSequence: endless": ([f(2**40, 0)], {}),
    "QLinearMatMul: scales": ([u(2, 3), f(), u(), u(3, 2), f(3), u(), f(), u()], {}),
}


@pytest.mark.parametrize("name", CASES)
def test_they_are_refused(name):
    inputs, attributes = CASES[name]
    with pytest.raises(atc_det.AtcError) as caught:
        run_node(name.partition(":")[0], inputs, opset=24, **attributes)
    assert UNFORESEEN not in caught.value.message


def test_a_window_of_lrn_may_be_any_wider_than_the_channels():
    (actual,) = run_node("LRN", [np.float32([[[3], [4]]])], size=2**40, alpha=2.0**40, bias=0.0, beta=1.0)
    assert_same_bytes(actual, np.float32([[3], [4]]) / np.float32(25))
