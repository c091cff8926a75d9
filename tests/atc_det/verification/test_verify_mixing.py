"""Mixing that ordinary inputs hide, and sound models that look as if they mixed."""

import numpy as np
import pytest

import atc_det
from tests.support.data_sets import artifact, floats, save_samples

BATCH = "row_position", "batch_size", "batch_mates"
CONSTANTS = (
    "<int64[1] axis0 = {0}, int64[1] axis1 = {1}, int64 zero = {0}, int64 one = {1}, int64 eleven = {11}, "
    "float ten = {10}>"
)
RARE_ROW = np.where(np.arange(40)[:, None] == 13, np.float32(50), floats(40, 6))
MEAN = "mixer = ReduceMean(x, axis0) "
LESS_MAX = "mixer = ReduceMax({0}, axis0) y = Sub({0}, mixer)"
BY_LONGEST = "n = ReduceSum({0}, axis1) mixer = ReduceMax(n) size = Cast<to = 1>(mixer) y = Div(x, size)"


def graph(lines, inputs="float[batch, 6] x", outputs="float[batch, 6] y"):
    return f"g ({inputs}) => ({outputs}) {CONSTANTS} {{ {lines} }}"


def verified(text, feeds=None, level=2):
    return atc_det.verify(artifact(text, level), feeds, checks=BATCH)


def statuses(result):
    return [result.checks[name].status for name in BATCH]


HIDDEN = {
    "large values only": (graph("mixer = ReduceMax(x) limit = Max(mixer, ten) y = Div(x, limit)"), None),
    "a negative mate only": (
        graph("mixer = ReduceMin(x) sign = Sign(mixer) y = Mul(x, sign)"),
        {"x": abs(floats(4, 6))},
    ),
    "a mate of zeros only": (graph("size = Abs(x) mixer = ReduceMin(size) sign = Sign(mixer) y = Mul(x, sign)"), None),
    "row 11 only": (
        graph(
            f"{MEAN} s = Shape(x) n = Gather(s, zero) rows = Range(zero, n, one) column = Unsqueeze(rows, axis1) "
            "rare = Equal(column, eleven) y = Where(rare, mixer, x)"
        ),
        None,
    ),
    "one given row of 40": (graph(f"{MEAN} rare = Greater(x, ten) y = Where(rare, mixer, x)"), {"x": RARE_ROW}),
    "named like a scale": (graph(LESS_MAX.format("grayscale"), "float[batch, 6] grayscale"), None),
    "named like token types": (graph(LESS_MAX.format("segments"), "int64[n, 6] segments", "int64[n, 6] y"), None),
    "through a scale": (
        graph("mixer = ReduceMax(scale, axis0) y = Mul(x, mixer)", "float[n, 6] x, float[n, 1] scale"),
        None,
    ),
    "given zeros": (graph(LESS_MAX.format("x"), "int64[n, 6] x", "int64[n, 6] y"), {"x": np.zeros((4, 6), int)}),
    "cut to the shortest": (
        graph(
            "mixer = ReduceMin(lengths) y = Slice(x, axis0, mixer, axis1)",
            "float[n, t] x, int64[n] lengths",
            "float[n, u] y",
        ),
        None,
    ),
    "through the mask of one given row": (
        graph(BY_LONGEST.format("mask"), "float[n, 6] x, int64[n, 6] mask"),
        {"x": floats(1, 6), "mask": np.ones((1, 6), int)},
    ),
}


@pytest.mark.parametrize("case", HIDDEN)
def test_hidden_mixing_is_named(atc, case):
    result = verified(*HIDDEN[case])
    assert not result and {check.cause.node for check in result.checks.values() if check.cause} == {"mixer"}


SOUND = {
    "an absent optional": (
        graph("y = Relu(x) has = OptionalHasElement(p)", "float[n, 6] x, optional(float[n, 6]) p"),
        None,
    ),
    "a given optional": (
        graph("q = OptionalGetElement(p) y = Add(x, q)", "float[n, 6] x, optional(float[n, 6]) p"),
        {"x": floats(4, 6), "p": floats(4, 6)},
    ),
    "shared noise as long as the batch": (
        graph("r = RandomNormal<shape = [5]>() y = Add(x, r)", "float[n, 5] x", "float[n, 5] y"),
        None,
    ),
    "shared noise and one given row": (graph("r = RandomNormal<shape = [1, 6]>() y = Add(x, r)"), {"x": floats(1, 6)}),
}


@pytest.mark.parametrize("case", SOUND)
def test_sound_models_hold(atc, case):
    assert statuses(verified(*SOUND[case])) == ["held"] * 3


def test_a_fixed_batch_is_told_from_another_axis_of_its_size(atc):
    result = verified(graph("y = Transpose(x)", "float[6, 6] x", "float[6, 6] y"))
    assert result.output_axes == {"y": 1} and statuses(result) == ["held", "not_tried", "held"]


def test_a_sequence_with_an_item_for_each_row_is_left_out(atc):
    result = verified(graph("y = SplitToSequence(x)", outputs="seq(float[1, 6]) y"))
    assert statuses(result) == ["not_tried"] * 3
    assert "Passed" not in str(result) and "Nothing could be tried" in str(result)


def test_mates_that_equal_the_sample_prove_nothing(atc):
    result = verified(graph(LESS_MAX.format("mask"), "float[n, 6] mask"), {"mask": np.full((4, 6), 0.5, np.float32)})
    assert statuses(result) == ["not_tried"] * 3 and "all equal" in result.checks["batch_mates"].reason


def test_a_guessed_batch_axis_is_doubted(atc):
    lines = "y = CumSum(x, zero)"
    assert "--batch_axis" in str(verified(graph(lines, "float[?, ?] x", "float[?, ?] y")))
    assert "--batch_axis" not in str(verified(graph(lines)))


def test_a_folder_of_samples_gives_a_batch(atc):
    samples = [floats(2 + (index == 1), 6) * index for index in range(12)]
    save_samples("samples", samples)
    model = artifact(graph(LESS_MAX.format("x"), "float[t, batch, 6] x", "float[t, batch, 6] y"))
    status, out, err = atc("verify", model, "--input=samples", "--checks=batch_size")
    assert status == 0 and "x: float32 [2, 8, 6], batch axis 1" in out and "holds 12 samples" in err


def test_a_maximum_over_the_padding_is_named(atc):
    text = graph(
        "leak = ReduceMax(x, axis1) real = Cast<to = 1>(mask) kept = Mul(x, real) y = Add(kept, leak)",
        "float[batch, t] x, int64[batch, t] mask",
        "float[batch, t] y",
    )
    assert atc_det.verify(artifact(text), checks="right_padding").checks["right_padding"].cause.node == "leak"


def test_a_decoder_that_looks_ahead_is_named(atc):
    text = graph(
        "present = Concat<axis = 1>(past, x) ahead = ReduceSum(present, axis1) y = Add(x, ahead)",
        "float[batch, t, 6] x, float[batch, p, 6] past",
        "float[batch, t, 6] y, float[batch, q, 6] present",
    )
    assert atc_det.verify(artifact(text), checks="cached_decoding").checks["cached_decoding"].cause.node == "ahead"
