"""Batch axes and generated feeds, from what a model declares."""

import numpy as np
import pytest

from atc_det.heuristics.batch_axes import declared_axes, parse_batch_axes
from atc_det.heuristics.sample_feeds import sample_feeds
from atc_det.runtime.ir.graph import ValueInfo
from atc_det.runtime.shape_limits import ShapeLimits


def values(kind, **shapes):
    return [ValueInfo(name, f"tensor({kind})", shape) for name, shape in shapes.items()]


def test_spellings_of_batch_axis():
    assert parse_batch_axes("1; input:0:2;scale:None") == {"": 1, "input:0": 2, "scale": None}


@pytest.mark.parametrize(
    ("shapes", "axes"),
    [
        ([["batch_size", "n"], ["batch_size"], [3], []], [0, 0, None, None]),
        ([["T", "N", 8], [1, "N", 4]], [1, 1]),
        ([[None, None], [2, None, 128]], [0, 1]),
        ([["unk__1", 4], ["unk__2", 4]], [0, 0]),
        ([["rows", "k"], ["k", "columns"]], [0, None]),
        ([["batch", 4], ["documents", 4]], [0, None]),
        ([[3], [4, "tokens"], [4]], [None, 0, 0]),
    ],
)
def test_declared_axes(shapes, axes):
    inputs = values("float", **{f"x{index}": shape for index, shape in enumerate(shapes)})
    assert list(declared_axes(inputs).values()) == axes


DECODER = [
    *values("int64", input_ids=["batch", "new"], attention_mask=["batch", "total"], position_ids=["batch", "new"]),
    *values("float", past_key=["batch", 2, "past", 8]),
    *values("bool", use_cache_branch=[1]),
]


def test_a_decoder_gets_valid_and_different_rows():
    feeds = sample_feeds(DECODER, rows=3, dynamic_size=9, bounds={"input_ids": 50})
    assert feeds["input_ids"].max() < 50 and len({row.tobytes() for row in feeds["input_ids"]}) == 3
    assert feeds["attention_mask"].sum(1).tolist() == [9, 8, 6] and feeds["position_ids"][2].tolist() == [*range(9)]
    assert feeds["past_key"].shape == (3, 2, 0, 8) and not feeds["use_cache_branch"][0]
    other = sample_feeds(DECODER, rows=3, dynamic_size=9, bounds={"input_ids": 50}, seed=1)
    assert not np.array_equal(feeds["input_ids"], other["input_ids"])


def test_a_cache_that_cannot_be_empty_agrees_with_the_mask():
    feeds = sample_feeds(DECODER, ShapeLimits({"past_key": ((2, 4), (2, 2), (5, None), (8, 8))}), dynamic_size=3)
    assert feeds["attention_mask"].shape == (2, 8) and feeds["position_ids"][0].tolist() == [5, 6, 7]
    assert feeds["past_key"].shape == (2, 2, 5, 8) and feeds["use_cache_branch"][0]


def test_lengths_and_scales():
    inputs = [*values("int64", input=["batch", "n"], input_lengths=["batch"]), *values("float", scales=[3])]
    feeds = sample_feeds(inputs, rows=3, dynamic_size=9)
    assert feeds["input_lengths"].tolist() == [9, 8, 6] and feeds["scales"].tolist() == [1, 1, 1]
