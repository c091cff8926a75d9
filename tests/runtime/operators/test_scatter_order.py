"""A scatter-add at level 2 cannot show the order of its updates."""

import math

import numpy as np
import pytest

from tests.support import assert_same_bytes, run_node

UPDATES, ROWS, WIDTH = 200_000, 5, 3


@pytest.mark.parametrize("op_type", ["ScatterND", "ScatterElements"])
def test_any_order_gives_the_exact_sum(op_type):
    random = np.random.default_rng(0)
    data, targets = random.standard_normal((ROWS, WIDTH), np.float32), random.integers(ROWS - 1, size=UPDATES)
    # Whole numbers whose sums float64 holds, so that `fsum` is exact and rounds only once, to float32.
    updates = np.ldexp(random.integers(-(2**23), 2**23, (UPDATES, WIDTH)), random.integers(12, size=(UPDATES, 1)))
    data, updates = np.rint(data * 1000), updates.astype(np.float32)
    expected = np.float32(
        [[math.fsum([data[row, c], *updates[targets == row, c].tolist()]) for c in range(WIDTH)] for row in range(ROWS)]
    )
    in_float32 = set()
    for threads in 1, 2, 8:
        order = random.permutation(UPDATES)
        indices = targets[order, None].repeat(1 if op_type == "ScatterND" else WIDTH, axis=1)
        assert_same_bytes(
            run_node(op_type, [data, indices, updates[order]], threads=threads, reduction="add"), expected
        )
        np.add.at(control := data.copy(), targets[order], updates[order])
        in_float32.add(control.tobytes())
    assert len(in_float32) == 3
