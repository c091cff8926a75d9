"""A copy that only repeats its source is lazy. Whatever then reads it must give NumPy's bytes.

For more seeds than the default: ATC_DET_RANDOM_GRAPHS=1000 pytest tests/runtime/planning/test_repeats.py
"""

import os

import numpy as np
import pytest

from tests.support import assert_same_bytes, open_session, parse, run_node
from tests.support.optimisations import plain_session

SEEDS = range(int(os.environ.get("ATC_DET_RANDOM_GRAPHS", 20)))
TYPES = {np.float32: ("float", 1), np.int64: ("int64", 7)}


class Moves:
    """A graph in text, and the array that NumPy gives for each of its values."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.lines, self.arrays, self.feeds, self.weights = [], {}, {}, {}

    def feed(self, array):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = self.arrays[name] = array
        return name

    def add(self, array, operator, *inputs):
        names = []
        for each in inputs:
            if not isinstance(each, str):
                self.weights[f"w{len(self.weights)}"] = np.asarray(each, getattr(each, "dtype", np.int64))
            names.append(each if isinstance(each, str) else f"w{len(self.weights) - 1}")
        self.arrays[name := f"v{len(self.lines)}"] = array
        self.lines.append(f"{name} = {operator}({', '.join(names)})")
        return name

    def factors(self, size, count):
        sizes = []
        for _ in range(count - 1):
            sizes.append(int(self.random.choice([n for n in range(1, size + 1) if size % n == 0] or [2])))
            size //= sizes[-1]
        return self.random.permutation([*sizes, size]).tolist()

    def reshape(self, name, shape=None):
        x = self.arrays[name]
        shape = shape or self.factors(x.size, self.random.integers(1, 5))
        return self.add(x.reshape(shape), "Reshape<allowzero = 1>", name, shape)

    def tile(self, name):
        counts = self.random.choice([1, 1, 2, 3], self.arrays[name].ndim)
        return self.add(np.tile(self.arrays[name], counts), "Tile", name, counts)

    def expand(self, name, sizes=(2, 3)):
        shape = [int(self.random.choice(sizes)) if size == 1 else size for size in self.arrays[name].shape]
        return self.add(np.broadcast_to(self.arrays[name], shape), "Expand", name, shape)

    def transpose(self, name):
        axes = self.random.permutation(self.arrays[name].ndim).tolist()
        return self.add(self.arrays[name].transpose(axes), f"Transpose<perm = {axes}>", name)

    def slice(self, name):
        x, step = self.arrays[name], int(self.random.choice([1, 2, -1]))
        axis, start = int(self.random.integers(x.ndim)), int(self.random.integers(2)) if step > 0 else -1
        taken = x[(slice(None),) * axis + (slice(start, None, step),)]
        return self.add(taken, "Slice", name, [start], [step * 10**9], [axis], [step])

    def cast(self, name):
        dtype = np.int64 if self.arrays[name].dtype == np.float32 else np.float32
        return self.add(self.arrays[name].astype(dtype), f"Cast<to = {TYPES[dtype][1]}>", name)

    def shift(self, name):
        x = self.arrays[name]
        scalar = np.full([1] * self.random.integers(x.ndim + 2), 3, x.dtype)
        return self.add(x - scalar, "Sub", name, self.feed(scalar) if self.random.integers(2) else scalar)

    def double(self, name):
        return self.add(self.arrays[name] * 2, "Add", name, name)

    def join(self, name):
        axis = self.random.integers(self.arrays[name].ndim)
        return self.add(np.concatenate([self.arrays[name]] * 2, axis), f"Concat<axis = {axis}>", name, name)

    def largest(self, name):
        x = self.arrays[name]
        return self.add(x.max(-1, keepdims=True), "ReduceMax", name, [-1]) if x.size else name

    def model(self, outputs):
        inputs = ", ".join(f"{TYPES[x.dtype.type][0]}[] {name}" for name, x in self.feeds.items())
        results = ", ".join(f"{TYPES[self.arrays[name].dtype.type][0]}[] {name}" for name in outputs)
        return parse(f"g ({inputs}) => ({results}) {{ {'  '.join(self.lines)} }}", weights=self.weights)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_moves_of_a_repeated_tensor(seed, monkeypatch):
    graph = Moves(seed)
    random, names = graph.random, []
    moves = "reshape", "tile", "expand", "transpose", "slice", "cast", "shift", "shift", "double", "join", "largest"
    for _ in range(4):
        shape = random.choice([0, 1, 2, 3, 5], random.integers(1, 5), p=[0.02, 0.38, 0.2, 0.2, 0.2])
        chain = [graph.feed(random.integers(1, 99, shape).astype(np.float32))]
        chain.append(graph.tile(chain[0]) if random.integers(2) else graph.reshape(graph.expand(chain[0])))
        for move in random.choice(moves, 8):
            if graph.arrays[name := random.choice(chain[-2:]).item()].size < 5000:
                chain.append(getattr(graph, move)(name))
        names += [name for name in chain[1:-1] if random.random() < 0.3] + chain[-1:]
    outputs = list(dict.fromkeys(names))
    for session in open_session(graph.model(outputs)), plain_session(graph.model(outputs)):
        assert_same_bytes(session.run(None, graph.feeds), [graph.arrays[name] for name in outputs])


@pytest.mark.parametrize("seed", SEEDS)
def test_attention_on_keys_that_repeat_in_any_way(seed):
    graph = Moves(seed)
    random = graph.random
    batch = random.choice([1, 2, 4, 6], random.integers(3)).tolist()
    rows, depth, length = (int(random.choice(sizes)) for sizes in ([1, 5, 70], [1, 4, 6], [1, 6, 18]))

    def repeated(*matrix):
        shape = [*(size if random.random() < 0.8 else 1 for size in batch), *matrix]
        order = random.permutation(len(shape)) if random.integers(2) else np.arange(len(shape))
        stored = [shape[axis] for axis in order]
        parts = [part for size in stored for part in graph.factors(size, 2)]
        parts = parts if random.random() < 0.7 else graph.factors(int(np.prod(shape)), 4)
        name = graph.feed(random.standard_normal([size if random.random() < 0.7 else 1 for size in parts], np.float32))
        name = graph.reshape(graph.add(np.broadcast_to(graph.arrays[name], parts), "Expand", name, parts), stored)
        back = np.argsort(order).tolist()
        name = graph.add(graph.arrays[name].transpose(back), f"Transpose<perm = {back}>", name)
        return graph.double(name) if random.integers(2) else name

    q, mask = (graph.feed(random.standard_normal([*batch, rows, size], np.float32)) for size in (depth, length))
    k, v, arrays = repeated(depth, length), repeated(length, depth), graph.arrays
    scores = graph.add(run_node("MatMul", [arrays[q], arrays[k]]), "MatMul", q, k)
    scores = graph.add(arrays[scores] + arrays[mask], "Add", scores, mask)
    shares = graph.add(run_node("Softmax", [arrays[scores]]), "Softmax", scores)
    y = graph.add(run_node("MatMul", [arrays[shares], arrays[v]]), "MatMul", shares, v)
    assert_same_bytes(open_session(graph.model([y])).run(None, graph.feeds), [arrays[y]])
