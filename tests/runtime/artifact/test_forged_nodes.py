"""Nodes that ONNX's checks would stop, in artifacts that no compiler wrote. Planning must stop them as well."""

import numpy as np
import pytest

import atc_det
from atc_det.runtime.ir.graph import DOMAIN, Graph, Node, ValueInfo
from atc_det.runtime.operators.dispatch import UNFORESEEN
from atc_det.runtime.packing import Panels
from tests.runtime.artifact.tampering import described, forge, save_graph
from tests.runtime.operators.test_bad_operands import CELL, IMAGE, f, i, u
from tests.support import assert_same_bytes

DOUBLES, CHAIN, BIG = np.ones(3), {"chain_length": 0}, 2**62
PASS_ON = Graph((described("a", f()),), (described("a", f()),), ())
# The inputs, the attributes, and the words that the refusal must hold.
CASES = {
    "Add: booleans": ([u(3) > 0, u(3) > 0], {}, "cannot have the type bool"),
    "Add: halves": ([np.float16([1]), np.float16([1])], {}, "cannot have the type float16"),
    "Add: two types": ([f(3), DOUBLES], {}, "do not match"),
    "Sqrt: integers": ([i(3)], {}, "cannot have the type int64"),
    "And: floats": ([f(3), f(3)], {}, "cannot have the type float32"),
    "Where: condition": ([f(3), f(3), f(3)], {}, "must be bool"),
    "Gather: float indices": ([f(3), f(1)], {}, "input 1 of Gather"),
    "Reshape: float shape": ([f(3), f(1)], {}, "input 1 of Reshape"),
    "Reshape: rank": ([f(1), i(65) + 1], {}, "no tensor can have the shape"),
    "Reshape: endless shape": ([f(1), i(2**20 + 1)], {}, "a few numbers are expected"),
    "Concat: two types": ([f(3), DOUBLES], {"axis": 0}, "cannot be joined"),
    "Pad: narrow value": ([DOUBLES, [1, 1], u()], {}, "do not match"),
    "Range: two types": ([i(), f(), f()], {}, "of one type"),
    "NonZero: halves": ([np.float16([1])], {}, "cannot have the type float16"),
    "SplitToSequence: float sizes": ([f(3), f(3)], {}, "no integers"),
    "SplitToSequence: a float size": ([f(3), f()], {}, "no integer"),
    "Compress: float condition": ([f(3), f(3)], {}, "must be bool"),
    "StrictNonMaxSuppression: a float count": ([f(1, 3, 4), f(1, 1, 3), f()], {}, "no integer"),
    "StrictBatchedScan: float lengths": ([f(1), f(1, 2)], {"body": PASS_ON, "num_scan_inputs": 1}, "no integers"),
    "StrictMatMul: bytes": ([u(4, 4), u(4, 4)], CHAIN, "cannot have the type uint8"),
    "StrictMatMul: depth": ([f(2, 9), Panels((1, 0)).pack(f(8, 8))], {**CHAIN, "weights": [1]}, "cannot be multiplied"),
    "StrictMatMul: as if int8x4": ([i(4, 4), u(4, 4).astype("u4")], CHAIN, "int64 and uint32"),
    "StrictMatMul: as if packed int8x4": ([i(4, 4).astype("i4"), u(4, 4).astype("u4")], CHAIN, "int32 and uint32"),
    "StrictMatMul: packed stack": ([f(2, 8), Panels((2, 0, 1)).pack(f(1, 8, 8))], {**CHAIN, "weights": [1]}, "packed"),
    "StrictMatMulInteger: wide": ([i(4, 4), u(4, 4)], {}, "must be bytes"),
    "StrictQLinearMatMul: packed floats": (
        [u(2, 8), f(), u(), Panels((1, 0)).pack(f(8, 8)), f(), u(), f(), u()],
        {"weights": [3]},
        "must be bytes",
    ),
    "StrictConv: depthwise types": ([IMAGE, np.ones((2, 1, 3, 3))], {**CHAIN, "group": 2}, "cannot be multiplied"),
    "StrictConv: stride": ([IMAGE, f(2, 2, 1, 1)], {**CHAIN, "strides": (BIG, 1)}, "too large"),
    "StrictMaxPool: pads": ([IMAGE], {"kernel_shape": (2, 2), "pads": (BIG,) * 4, "strides": (BIG, BIG)}, "too large"),
    "StrictMaxPool: taps": ([IMAGE], {"kernel_shape": (2**20, 2**20), "pads": (2**19,) * 4}, "taps"),
    "StrictMaxPool: wide integers": ([i(1, 1, 4)], {"kernel_shape": (2,)}, "does not hold int64"),
    "StrictLSTM: narrow state": (
        [np.ones((0, 2, 4)), np.ones((1, 8, 4)), np.ones((1, 8, 2)), None, None, f(1, 2, 2)],
        {"chain_lengths": (0, 0), "outputs": 2},
        "do not match",
    ),
    "StrictLSTM: chains": (CELL, {"chain_lengths": (0,)}, "chain_lengths"),
    "StrictEinsum: chains": ([f(2), f(2)], {"equation": "i,i"}, "chain_lengths"),
    "StrictScatterND: two types": ([DOUBLES, i(1, 1), f(1)], {"reduction": "add"}, "do not match"),
    "StrictDynamicQuantizeLinear: bytes": ([u(16)], {"outputs": 3}, "must be float32"),
    "StrictNonMaxSuppression: integers": ([i(1, 3, 4), f(1, 1, 3)], {}, "must be float32"),
    "StrictGridSample: rank": ([f(*[1] * 22), f(*[1] * 21, 20)], {"mode": "cubic"}, "too many"),
    "StrictRoiAlign: samples": ([IMAGE, f(1, 4), [0]], {"opset": 16, "sampling_ratio": 2**40}, "sampling_ratio"),
    "StrictTrainingBatchNormalization: scalar": ([f()] * 5, {"training_mode": 1}, f"{UNFORESEEN} (IndexError"),
}
REFUSED_ON_LOADING = {
    "StrictTopK: one output": ([f(3), [1]], {}, "cannot have 1 outputs"),
    "StrictTopK: k twice": ([f(3), [1]], {"k": 1, "outputs": 2}, "both as an input and as an attribute"),
    "StrictExp: stored integers": ([i(3)], {"weights": [0]}, "of type int64"),
    "StrictGelu: unknown choice": ([f(3)], {"approximate": "fast"}, "approximate='fast'"),
    "ConcatFromSequence: a tensor": ([f()], {"axis": 0}, "which is no sequence"),
    "Scan: no scanned input": ([f(2)], {"body": PASS_ON, "num_scan_inputs": 0}, "do not fit its body"),
    "Loop: too few inputs of its body": ([i()], {"body": PASS_ON}, "do not fit its body"),
    "Cast: strings": ([f(3)], {"to": 8}, "to=8"),
    "Concat: nothing": ([], {"axis": 0}, "cannot take the inputs"),
    "Concat: omitted": ([f(3), None], {"axis": 0}, "cannot take the inputs"),
    "StrictEinsum: backtracking": ([f(2)], {"equation": "abc," * 99 + "!"}, "does not describe"),
    "StrictLSTM: activation": (CELL, {"chain_lengths": (0, 0), "activations": ("Add",)}, "'Add'"),
}


@pytest.mark.parametrize("name", CASES)
def test_planning_refuses(name, tmp_path):
    inputs, attributes, words = CASES[name]
    feeds = forge(tmp_path / "x.om", name.partition(":")[0], inputs, **attributes)
    session = atc_det.InferenceSession(tmp_path / "x.om")
    with pytest.raises(atc_det.AtcError) as caught:
        session.run(None, feeds)
    assert caught.value.code == "E23002" and words in caught.value.message


@pytest.mark.parametrize("name", REFUSED_ON_LOADING)
def test_loading_refuses(name, tmp_path):
    inputs, attributes, words = REFUSED_ON_LOADING[name]
    forge(tmp_path / "x.om", name.partition(":")[0], inputs, **attributes)
    with pytest.raises(atc_det.AtcError) as caught:
        atc_det.InferenceSession(tmp_path / "x.om")
    assert caught.value.code == "E22001" and words in caught.value.message


def untyped(*names):
    return tuple(ValueInfo(name, "unknown", None) for name in names)


# Each passes `a` on as `b`, so that the loader cannot know its type.
BRANCH, BODY = Graph((), untyped("a"), ()), Graph(untyped("n", "go", "kept"), untyped("go", "kept"), ())
PASSAGES = {
    "If": Node("If", "", ("c",), ("b",), {"then_branch": BRANCH, "else_branch": BRANCH}),
    "Loop": Node("Loop", "", ("count", "", "a"), ("b",), {"body": BODY}),
    "Alias": Node("StrictAlias", DOMAIN, ("a",), ("b",)),
}
NO_TENSORS = {"sequence": Node("SequenceConstruct", "", ("x",), ("a",)), "nothing": Node("Optional", "", (), ("a",))}
READERS = {
    "kernel": Node("Neg", "", ("b",), ("y",)),
    "shape": Node("Reshape", "", ("x", "b"), ("y",)),
    "host": Node("NonZero", "", ("b",), ("y",)),
    "output": Node("StrictAlias", DOMAIN, ("b",), ("y",)),
}
FEEDS = {"x": f(3), "c": np.array(True), "count": np.array(2)}


def run_forged(folder, *nodes):
    inputs = tuple(described(name, x) for name, x in FEEDS.items())
    save_graph(Graph(inputs, (described("y", f()),), nodes), folder / "x.om")
    return atc_det.InferenceSession(folder / "x.om").run(None, FEEDS)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("maker", NO_TENSORS)
@pytest.mark.parametrize("passage", PASSAGES)
def test_a_non_tensor_is_refused_however_it_is_passed_on(passage, maker, reader, tmp_path):
    with pytest.raises(atc_det.AtcError, match=r"E22001.*(nothing for a|is no) tensor|E23002.*is no tensor"):
        run_forged(tmp_path, NO_TENSORS[maker], PASSAGES[passage], READERS[reader])


@pytest.mark.parametrize("passage", PASSAGES)
def test_an_output_must_have_its_declared_type(passage, tmp_path):
    def run(to):
        return run_forged(tmp_path, Node("Cast", "", ("x",), ("a",), {"to": to}), PASSAGES[passage], READERS["kernel"])

    assert_same_bytes(run(to=1), [-FEEDS["x"]])
    with pytest.raises(atc_det.AtcError, match=r"E22001.*'y' is no tensor of float32"):
        run(to=11)
