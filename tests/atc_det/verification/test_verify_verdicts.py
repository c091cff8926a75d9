"""`verify` says "held" only for what it compared: planted mixers fail, controls hold, and blind trials do neither."""

import numpy as np
import pytest

import atc_det
from tests.support import compile_model, parse
from tests.support.data_sets import floats

BATCH = "row_position", "batch_size", "batch_mates"
# Rows, tokens and features all have this size or a multiple of it, so no axis can be told by its size.
SIZE = 8
INTEGERS = {"axis0": [0], "axis1": [1], "axis2": [2], "zero": 0, "one": 1, "end": [99], "last": [-1], "before": [-99]}
WEIGHTS = {name: np.array(value) for name, value in INTEGERS.items()} | {
    "table": floats(50, SIZE),
    "flat": np.array([-1]),
    "by_row": np.array([0, -1]),
    "seven": np.array([7]),
    "unit": np.float32(1),
    "hundred": np.float32(100),
}


@pytest.fixture
def verified(tmp_path):
    def verify(inputs, outputs, lines, feeds=None, checks=BATCH, level=2, **options):
        weights = {name: value for name, value in WEIGHTS.items() if name in lines}
        model = parse(f"g ({inputs}) => ({outputs}) {{ {lines} }}", weights=weights, domains=', "ai.onnx.ml": 1')
        return atc_det.verify(compile_model(model, tmp_path, level), feeds, checks=checks, **options)

    return verify


def statuses(result, checks=BATCH):
    return [result.checks[name].status for name in checks]


ROW_NUMBERS = (
    "s = Shape(x) n = Gather(s, zero) r = Range(zero, n, one) c = Unsqueeze(r, axis1) place = Cast<to = 1>(c) "
)
# Each with the check that must fail.
ROW_MIXERS = {
    "mean": ("m = ReduceMean(x, axis0) h = Sub(x, m)", "batch_mates"),
    "max": ("m = ReduceMax(x, axis0) h = Sub(x, m)", "batch_mates"),
    "min": ("m = ReduceMin(x, axis0) h = Sub(x, m)", "batch_mates"),
    "softmax": ("h = Softmax<axis = 0>(x)", "batch_mates"),
    "cumsum": ("h = CumSum(x, zero)", "row_position"),
    "neighbour": (
        "a = Slice(x, axis1, end) b = Slice(x, axis0, axis1) m = Concat<axis = 0>(a, b) h = Add(x, m)",
        "batch_mates",
    ),
    "mirror": ("h = Slice(x, last, before, axis0, last)", "batch_mates"),
    "sort": ("n = Shape<end = 1>(x) h, places = TopK<axis = 0>(x, n)", "batch_mates"),
    "scale": ("a = Abs(x) m = ReduceMax(a) h = Div(x, m)", "batch_mates"),
    "norm": ("m = ReduceL2(x) h = Div(x, m)", "batch_mates"),
    "position": (f"{ROW_NUMBERS} h = Add(x, place)", "row_position"),
    "last feature": (
        "a = Slice(x, axis0, seven, axis1) b = Slice(x, seven, end, axis1) m = Softmax<axis = 0>(b) "
        "h = Concat<axis = 1>(a, m)",
        "batch_mates",
    ),
    "none": ("m = ReduceMean(x, axis1) h = Sub(x, m)", None),
}
ROW_LAYOUTS = {
    "rows first": ("float[?, ?] y", "y = Neg(h)"),
    "rows last": ("float[?, ?] y", "y = Transpose(h)"),
    "flat": ("float[?] y", "y = Reshape(h, flat)"),
    "interleaved": ("float[?] y", "t = Transpose(h) y = Reshape(t, flat)"),
    "in a sequence": ("seq(float[?, ?]) y", "y = SequenceConstruct(x, h)"),
}


@pytest.mark.parametrize("rows", ["batch", SIZE])
@pytest.mark.parametrize("layout", ROW_LAYOUTS)
@pytest.mark.parametrize("mixer", ROW_MIXERS)
def test_rows(verified, mixer, layout, rows):
    (lines, failing), (output, ending) = ROW_MIXERS[mixer], ROW_LAYOUTS[layout]
    model = f"float[{rows}, {SIZE}] x", f"float[?, ?] sound, {output}", f"sound = Relu(x) {lines} {ending}"
    for feeds in None, {"x": np.repeat(floats(1, SIZE), SIZE, 0)}:
        result = verified(*model, feeds)
        if failing:
            assert not result and result.checks[failing].outputs == {"sound": "held", "y": "failed"}
        else:
            assert statuses(result) == ["held", "not_tried" if rows == SIZE else "held", "held"]
            assert result.checks["batch_mates"].outputs == {"sound": "held", "y": "held"}


TOKENS = (
    "x = Gather(table, ids) real = Cast<to = 1>(mask) w = Unsqueeze(real, axis2) kept = Mul(x, w) "
    "counts = CumSum(real, one) total = ReduceSum<keepdims = 0>(kept, axis1) "
)
LOWERED = "gap = Sub(w, unit) low = Mul(gap, hundred) hidden = Add(x, low) "
SIMILARITY = "t = Transpose<perm = [0, 2, 1]>(x) scores = MatMul(x, t) "
POOLED, BY_TOKEN = "float[?, ?] y", "float[?, ?, ?] y"
PADDING_MIXERS = {
    "mean": (POOLED, "y = ReduceMean<keepdims = 0>(x, axis1)"),
    "mean beside a sound sum": (POOLED, "m = ReduceMean<keepdims = 0>(x, axis1) y = Concat<axis = 1>(total, m)"),
    "max beside a sound sum": (POOLED, "m = ReduceMax<keepdims = 0>(x, axis1) y = Concat<axis = 1>(total, m)"),
    "max in the last feature": (
        POOLED,
        "m = ReduceMax<keepdims = 0>(x, axis1) a = Slice(total, axis0, seven, axis1) b = Slice(m, seven, end, axis1) "
        "y = Concat<axis = 1>(a, b)",
    ),
    "mean in each token's last feature": (
        BY_TOKEN,
        "m = ReduceMean(x, axis1) h = Sub(x, m) a = Slice(x, axis0, seven, axis2) b = Slice(h, seven, end, axis2) "
        "y = Concat<axis = 2>(a, b)",
    ),
    "softmax": (BY_TOKEN, "y = Softmax<axis = 1>(x)"),
    "cumsum from the end": (BY_TOKEN, "y = CumSum<reverse = 1>(x, one)"),
    "next token": (
        BY_TOKEN,
        "a = Slice(x, axis1, end, axis1) b = Slice(x, axis0, axis1, axis1) m = Concat<axis = 1>(a, b) y = Add(x, m)",
    ),
    "scale": (BY_TOKEN, "a = Abs(x) m = ReduceL2(a, axis1) y = Div(x, m)"),
    "attention": (BY_TOKEN, f"{SIMILARITY} p = Softmax(scores) y = MatMul(p, x)"),
    "flattened": (POOLED, "m = ReduceMean(x, axis1) h = Sub(x, m) y = Reshape(h, by_row)"),
}
PADDING_CONTROLS = {
    "masked sum": (POOLED, "y = Neg(total)"),
    "masked max beside it": (
        POOLED,
        f"{LOWERED} m = ReduceMax<keepdims = 0>(hidden, axis1) y = Concat<axis = 1>(total, m)",
    ),
    "tokens": (BY_TOKEN, "y = Tanh(x)"),
    "tokens with zeroed padding": (BY_TOKEN, "y = Tanh(kept)"),
    "tokens last": (BY_TOKEN, "y = Transpose<perm = [0, 2, 1]>(x)"),
    "tokens flattened": (POOLED, "y = Reshape(x, by_row)"),
    "tokens interleaved": (POOLED, "t = Transpose<perm = [0, 2, 1]>(x) y = Reshape(t, by_row)"),
    "a class for each token": ("int64[?, ?] y", "y = ArgMax<axis = 2, keepdims = 0>(x)"),
    "pairs of tokens": (BY_TOKEN, f"{SIMILARITY} y = Neg(scores)"),
    "masked cumsum": (BY_TOKEN, "s = CumSum(kept, one) y = Add(s, x)"),
}
SIDES = "right_padding", "left_padding"


def padding_results(verified, width, output, lines):
    """On generated feeds, and on one short sample."""
    model = f"int64[batch, {width}] ids, int64[batch, {width}] mask", f"{output}, float[?, ?] counts", TOKENS + lines
    mask = (np.arange(SIZE) < 3).astype(np.int64)[None]
    return [verified(*model, feeds, SIDES) for feeds in (None, {"ids": mask * np.arange(40, 48), "mask": mask})]


@pytest.mark.parametrize("width", ["tokens", SIZE])
@pytest.mark.parametrize("mixer", PADDING_MIXERS)
def test_padding_that_leaks(verified, mixer, width):
    for result in padding_results(verified, width, *PADDING_MIXERS[mixer]):
        check = result.checks["right_padding"]
        assert not result and check.outputs == {"y": "failed", "counts": "held"} and check.cause.node


@pytest.mark.parametrize("width", ["tokens", SIZE])
@pytest.mark.parametrize("control", PADDING_CONTROLS)
def test_padding_that_does_not(verified, control, width):
    for result in padding_results(verified, width, *PADDING_CONTROLS[control]):
        assert [result.checks[side].outputs for side in SIDES] == [{"y": "held", "counts": "held"}] * 2
        assert statuses(result, SIDES) == ["held"] * 2


CENTRED = "m = ReduceMean(x, axis0) h = Sub(x, m) "
BLIND = {
    "NaN": "a = Abs(h) b = Neg(a) c = Sub(b, unit) y = Sqrt(c)",
    "infinite": "a = Sub(x, x) b = Abs(h) c = Add(b, unit) y = Div(c, a)",
    "empty": "y = Slice(h, axis0, axis0, axis1)",
    "one value": "a = Mul(h, h) b = Add(a, hundred) y = Tanh(b)",
}


@pytest.mark.parametrize("how", BLIND)
def test_an_output_that_hides_any_difference_keeps_its_check_from_holding(verified, how):
    result = verified("float[n, 6] x", "float[n, 6] sound, float[n, ?] y", f"sound = Relu(x) {CENTRED} {BLIND[how]}")
    assert result.passed and statuses(result) == ["not_tried"] * 3
    for name in BATCH:
        assert how in result.checks[name].reason and result.checks[name].outputs == {"sound": "held", "y": "not_tried"}


def test_reruns_prove_nothing_on_nan(verified):
    lines = f"sound = Relu(x) {CENTRED} {BLIND['NaN']}"
    result = verified("float[n, 6] x", "float[n, 6] sound, float[n, 6] y", lines, checks="repeats,threads")
    assert statuses(result, ["repeats", "threads"]) == ["not_tried"] * 2


def test_generated_inputs_turn_positive_to_avoid_nan(verified):
    model = "float[n, 6] x", "float[n, 6] y", "l = Log(x) m = ReduceMean(l) y = Sub(l, m)"
    assert verified(*model).checks["batch_mates"].cause.node == "m"
    assert statuses(verified(*model, {"x": floats(4, 6)}))[0] == "not_tried"


def test_some_nan_is_noted(verified):
    check = verified("float[n, 6] x", "float[n, 6] y", "y = Log(x)", {"x": floats(4, 6)}).checks["batch_size"]
    assert check.status == "held" and "are NaN" in check.notes[0]


def test_one_class_throughout_is_left_out(verified):
    lines = "sound = Relu(x) a = Tanh(x) label = Less(a, hundred)"
    result = verified("float[n, 6] x", "float[n, 6] sound, bool[n, 6] label", lines)
    assert statuses(result) == ["held"] * 3 and "held for 1 of 2 outputs" in str(result)
    assert statuses(verified("float[n, 6] x", "bool[n, 6] label", lines)) == ["not_tried"] * 3


def test_an_output_that_is_the_same_in_every_row_is_left_out(verified):
    lines = f"{CENTRED} t = Tanh(h) s = Sub(t, unit) dead = Relu(s) b = Gather(table, zero) y = Add(dead, b)"
    result = verified("float[n, 8] x", "float[n, 8] y", lines)
    assert statuses(result) == ["not_tried"] * 3 and "same in every row" in result.checks["batch_mates"].reason


def test_a_constant_output_does_not_hold_for_one_that_is_left_out(verified):
    result = verified("float[n, 6] x", "int64[2, ?] y, float[50, 8] t", "r = Relu(x) y = NonZero(r) t = Neg(table)")
    assert statuses(result) == ["not_tried"] * 3


ENCODED = 'hot = ai.onnx.ml.OneHotEncoder<cats_strings = ["north", "south"], zeros = 0>(c) '
CATEGORIES = "float[n, 1] x, string[n] c", "float[n, 1] y, float[n, 2] hot"
TABLE = {"x": np.float32([[3], [1], [2], [9]]), "c": np.array(["north", "south"] * 2)}


@pytest.mark.parametrize("rows", [2, 4])
@pytest.mark.parametrize("reduction", ["ReduceMax", "ReduceMin", "ReduceMean"])
def test_mates_keep_the_strings_that_the_model_takes(verified, reduction, rows):
    feeds = {name: column[:rows] for name, column in TABLE.items()}
    mixing = verified(*CATEGORIES, f"{ENCODED} m = {reduction}(x, axis0) y = Sub(x, m)", feeds, "batch_mates", 1)
    assert mixing.checks["batch_mates"].outputs == {"y": "failed", "hot": "held"}
    sound = verified(*CATEGORIES, f"{ENCODED} y = Neg(x)", feeds, level=1)
    assert statuses(sound) == ["held"] * 3 and not sound.checks["batch_mates"].notes


def test_an_input_for_which_no_mates_can_be_made_keeps_the_checks_from_holding(verified):
    feeds = {name: column[:1] for name, column in TABLE.items()}
    lines = f"{ENCODED} m = ReduceMax(hot, axis0) y = Mul(x, m)"
    result = verified(CATEGORIES[0], "float[n, 2] y", lines, feeds, level=1)
    assert statuses(result) == ["not_tried"] * 3 and "the same 'c'" in result.checks["batch_mates"].reason


def test_the_given_rows_are_the_mates_where_all_others_are_refused(verified):
    lines = f"{ENCODED} m = ReduceMax(hot, axis0) y = {{}}"
    for ending, status in ("Sub(hot, m)", "failed"), ("Neg(hot)", "held"):
        check = verified("string[n] c", "float[n, 2] y", lines.format(ending), {"c": TABLE["c"]}, level=1)
        assert check.checks["batch_mates"].status == status


def test_a_check_whose_later_feeds_are_refused_does_not_hold(verified):
    """Its table of positions ends before the last token."""
    lines = """present = Concat<axis = 1>(past, x) n = Shape<start = 1, end = 2>(past)
        short = Slice(table, axis0, seven) row = Gather(short, n) zeros = Sub(row, row) y = Add(x, zeros)"""
    inputs, outputs = "float[batch, t, 8] x, float[batch, p, 8] past", "float[?, ?, 8] y, float[?, ?, 8] present"
    feeds = {"x": floats(3, 10, 8), "past": floats(3, 0, 8)}
    for tokens, status in (7, "held"), (9, "not_tried"):
        given = feeds | {"x": feeds["x"][:, :tokens]}
        assert statuses(verified(inputs, outputs, lines, given, "cached_decoding"), ["cached_decoding"]) == [status]
