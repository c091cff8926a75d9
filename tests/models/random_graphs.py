"""Builds a random float32 model from a seed. No node mixes samples, and none is discontinuous or badly conditioned."""

import math
from typing import NamedTuple

import numpy as np

from tests.golden.builder import Builder

BATCH = 5
# On both sides of a tile's rows, a vector's lanes and a panel's columns. The last restarts a chain.
SIZES, LONG = [1, 2, 3, 4, 6, 7, 8, 15, 16, 17, 24, 33], 270
_MOST_ELEMENTS, _EPSILON = 30_000, 0.05


class Value(NamedTuple):
    """`shape` is one sample's."""

    name: str
    shape: tuple


class RandomGraph(Builder):
    """Each step adds a few nodes after `x`, or returns None if `x` does not suit it."""

    def __init__(self, seed):
        super().__init__(f"random{seed}")
        self.opset = self.pick(18, 21, 23)
        self.values = [self.fed(self.some_shape()) for _ in range(self.pick(1, 1, 2))]
        first, wanted = len(self.values), self.pick(2, 4, 8, 14, 30)
        while len(self.values) < first + wanted:
            x = self.values[-1] if self.chance(0.7) else self.pick(*self.values)
            if result := self.pick(*STEPS)(self, x):
                self.values.append(result if math.prod(result.shape) <= _MOST_ELEMENTS else x)
        read = {name for node in self._graph.node for name in node.input}
        for name in dict.fromkeys(value.name for value in self.values[first:]):
            if name not in read or name == self.values[-1].name or self.chance(0.1):
                self._graph.output.add(name=name)

    def model(self, is_open=True):
        model = super().model()
        for value in model.graph.input if is_open else ():
            value.type.tensor_type.shape.dim[0].dim_param = "batch"
        return model

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def size(self):
        return self.pick(*SIZES)

    def some_shape(self):
        return self.pick(
            (self.pick(self.size(), LONG),),
            (self.size(), self.pick(self.size(), self.size(), LONG)),
            (self.size(), self.size(), self.size()),
        )

    def axis(self, x):
        """A sample's axis, and the same as ONNX counts it, from either end."""
        axis = int(self.random.integers(len(x.shape)))
        return axis, self.pick(axis + 1, axis - len(x.shape))

    def fed(self, shape):
        return Value(self.normal_feed(BATCH, *shape), tuple(shape))

    def stored(self, *shape, scale=1.0):
        """A weight: plain, short enough for bfloat16, or left for folding to compute."""
        values = np.asarray(self.normal(*shape) * np.float32(scale))
        if self.chance(0.2):
            return self.weight((values.view(np.uint32) & np.uint32(0xFFFF0000)).view(np.float32))
        return self.inner("Transpose", self.inner("Neg", values.T)) if self.chance(0.2) else self.weight(values)

    def partner(self, x):
        """An operand that broadcasts to `x`: an earlier value, a new feed or a weight."""
        fitting = [
            y
            for y in self.values
            if len(y.shape) == len(x.shape) and all(a in (1, b) for a, b in zip(y.shape, x.shape, strict=True))
        ]
        shape = [self.pick(size, size, 1) for size in x.shape]
        if fitting and self.chance():
            return self.pick(*fitting).name
        return self.fed(shape).name if self.chance(0.3) else self.stored(*shape[self.random.integers(len(shape) + 1) :])

    def after(self, x, op_type, *others, shape=None, **attributes):
        return Value(self.inner(op_type, x.name, *others, **attributes), x.shape if shape is None else tuple(shape))


def _replaced(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])


def unary(g, x):
    op_types = "Relu Neg Abs Tanh Sigmoid Erf Softplus LeakyRelu Elu HardSwish Softsign Sin Identity Clip Exp Pow"
    op_type = g.pick(*op_types.split())
    others = {"Clip": [np.float32(-1), np.float32(1.5)], "Pow": [np.float32(g.pick(2, 3))]}.get(op_type, [])
    return g.after(g.after(x, "Tanh") if op_type in ("Exp", "Pow") else x, op_type, *others)


def binary(g, x):
    op_type, other = g.pick("Add", "Add", "Sub", "Mul", "Max", "Min", "Mean", "Div", "Where"), g.partner(x)
    if op_type == "Div":
        return g.after(x, "Div", g.inner("Add", g.inner("Abs", other), np.float32(1)))
    if op_type == "Where":
        return Value(g.inner("Where", g.inner("Greater", x.name, other), x.name, other), x.shape)
    operands = [x.name, g.inner("Tanh", other) if op_type == "Mul" else other]
    return Value(g.inner(op_type, *operands[:: g.pick(1, -1)]), x.shape)


def chain(g, x):
    for _ in range(g.pick(2, 3, 5, 12)):
        x = g.pick(unary, binary)(g, x)
    return x


def product(g, x):
    depth, columns = x.shape[-1], g.pick(g.size(), g.size(), 70)
    shape, scale = (*x.shape[:-1], columns), depth**-0.5
    if len(x.shape) == 1 and g.chance():
        is_transposed = g.pick(0, 1)
        w = g.stored(*(depth, columns)[:: -1 if is_transposed else 1], scale=scale)
        return g.after(x, "Gemm", w, g.stored(columns), shape=shape, transB=is_transposed, alpha=g.pick(1.0, 0.7))
    if len(x.shape) > 1 and g.chance(0.4):
        right = g.after(g.fed((*x.shape[:-2], depth, columns)), "Mul", np.float32(scale))
        return g.after(x, "MatMul", right.name, shape=shape)
    if g.chance(0.15):
        return g.after(x, "Einsum", g.stored(columns, depth, scale=scale), shape=shape, equation="...k,ck->...c")
    return g.after(x, "MatMul", g.stored(depth, columns, scale=scale), shape=shape)


def _window(g, x, is_dilated):
    """The attributes, and the sizes that they give."""
    taps, strides, dilations, before, after, sizes = zip(
        *(_window_axis(g, size, is_dilated) for size in x.shape[1:]), strict=True
    )
    attributes = {"kernel_shape": taps, "strides": strides, "pads": before + after}
    return attributes | ({"dilations": dilations} if is_dilated else {}), sizes


def _window_axis(g, size, is_dilated):
    taps, stride = min(g.pick(1, 2, 3, 3, 5), size), g.pick(1, 1, 2)
    dilation = g.pick(1, 1, 2) if is_dilated and 2 * taps - 1 <= size else 1
    before, after = g.pick(0, taps // 2), g.pick(0, taps // 2)
    return taps, stride, dilation, before, after, (size + before + after - (taps - 1) * dilation - 1) // stride + 1


def convolution(g, x):
    if len(x.shape) not in (2, 3):
        return None
    channels, (attributes, sizes) = x.shape[0], _window(g, x, is_dilated=True)
    groups = g.pick(1, 1, channels, math.gcd(channels, 6))
    filters = groups * (g.size() if groups == 1 else g.pick(1, 1, 3))
    shape = (filters, channels // groups, *attributes["kernel_shape"])
    operands = [g.stored(*shape, scale=math.prod(shape[1:]) ** -0.5), g.stored(filters)][: g.pick(1, 2)]
    return g.after(x, "Conv", *operands, shape=(filters, *sizes), group=groups, **attributes)


def pool(g, x):
    if len(x.shape) not in (2, 3):
        return None
    if g.chance(0.2):
        return g.after(x, g.pick("GlobalAveragePool", "GlobalMaxPool"), shape=(x.shape[0], *[1] * len(x.shape[1:])))
    attributes, sizes = _window(g, x, is_dilated=False)
    return g.after(x, g.pick("MaxPool", "AveragePool"), shape=(x.shape[0], *sizes), **attributes)


def norm(g, x):
    kind, (axis, spelled), channels = g.pick("layer", "rms", "instance", "batch", "spelled"), g.axis(x), x.shape[0]
    if kind == "rms" and g.opset >= 23:
        return g.after(x, "RMSNormalization", g.stored(*x.shape[axis:]), axis=spelled, epsilon=_EPSILON)
    if kind == "instance" and len(x.shape) > 1:
        return g.after(x, "InstanceNormalization", g.stored(channels), g.stored(channels), epsilon=_EPSILON)
    if kind == "batch":
        moments = g.stored(channels), abs(g.normal(channels)) + 1
        return g.after(x, "BatchNormalization", g.stored(channels), g.stored(channels), *moments)
    if kind == "spelled":
        deviation = g.after(x, "Sub", g.inner("ReduceMean", x.name, [-1]))
        variance = g.inner("ReduceMean", g.inner("Pow", deviation.name, np.float32(2)), [-1])
        return g.after(deviation, "Div", g.inner("Sqrt", g.inner("Add", variance, np.float32(_EPSILON))))
    operands = [g.stored(*x.shape[axis:]) for _ in range(g.pick(1, 2))]
    return g.after(x, "LayerNormalization", *operands, axis=spelled, epsilon=_EPSILON)


def softmax(g, x):
    return g.after(x, g.pick("Softmax", "Softmax", "LogSoftmax"), axis=g.axis(x)[1])


def attention(g, q):
    if len(q.shape) < 2:
        return None
    (*heads, rows, depth), rank = q.shape, len(q.shape)
    length = rows if g.chance() else g.pick(g.size(), LONG)
    k, v = (
        q if length == rows and g.chance() else g.fed((*(g.pick(n, 1) for n in heads), length, depth)) for _ in "kv"
    )
    keys = g.inner("Transpose", g.inner("Tanh", k.name), perm=[*range(rank - 1), rank, rank - 1])
    scores = g.after(g.after(q, "MatMul", keys, shape=(*heads, rows, length)), "Div", np.float32(depth**0.5))
    if g.chance():
        scores = g.after(scores, "Add", g.partner(scores))
    if g.chance():
        is_seen = np.tri(rows, length, dtype=bool)
        scores = Value(g.inner("Where", is_seen, scores.name, np.float32(-np.inf)), scores.shape)
    return g.after(g.after(scores, "Softmax"), "MatMul", v.name, shape=q.shape)


def reduction(g, x):
    axes, keeps = dict(g.axis(x) for _ in range(g.pick(1, 2))), g.pick(0, 1)
    keeps |= len(axes) == len(x.shape)
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keeps or axis not in axes]
    op_type = g.pick("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2", "ReduceLogSumExp")
    y = g.after(x, op_type, list(axes.values()), shape=shape, keepdims=keeps)
    count = math.prod(x.shape[axis] for axis in axes)
    return g.after(y, "Div", np.float32(count)) if op_type in ("ReduceSum", "ReduceL2") else y


def reshape(g, x):
    shape, rest = [], math.prod(x.shape)
    for _ in range(g.pick(0, 1, 2, 3)):
        shape.append(math.gcd(rest, g.size()))
        rest //= shape[-1]
    shape.append(rest)
    if g.chance():
        return g.after(x, "Reshape", [g.pick(0, -1), *shape], shape=shape)
    return g.after(x, "Reshape", g.inner("Concat", g.inner("Shape", x.name, end=1), shape, axis=0), shape=shape)


def transpose(g, x):
    order = g.random.permutation(len(x.shape)).tolist()
    return g.after(x, "Transpose", shape=[x.shape[axis] for axis in order], perm=[0, *(axis + 1 for axis in order)])


def part(g, x):
    axis, spelled = g.axis(x)
    size, step = x.shape[axis], g.pick(1, 1, 2, -1, -3)
    start = int(g.random.integers(size))
    if g.chance(0.25):
        indices = g.random.integers(-size, size, g.size())
        return g.after(x, "Gather", indices, shape=_replaced(x.shape, axis, len(indices)), axis=spelled)
    if start and g.chance(0.3):
        names = g.inner("Split", x.name, [start, size - start], outputs=2, axis=spelled)
        g.values.append(Value(names[0], _replaced(x.shape, axis, start)))
        return Value(names[1], _replaced(x.shape, axis, size - start))
    shape = _replaced(x.shape, axis, len(range(size)[start::step]))
    return g.after(x, "Slice", [start], [2**40 * step], [spelled], [step], shape=shape)


def join(g, x):
    axis, spelled = g.axis(x)
    if g.chance(0.3):
        pads = [g.pick(0, 1, 3), g.pick(0, 2)]
        shape = _replaced(x.shape, axis, x.shape[axis] + sum(pads))
        return g.after(x, "Pad", pads, np.float32(0.5), [spelled], shape=shape, mode=g.pick("constant", "edge"))
    if x.shape[axis] == 1 and g.chance():
        shape = _replaced(x.shape, axis, g.size())
        return g.after(x, "Expand", list(shape), shape=shape)
    fitting = [y for y in g.values if _replaced(y.shape, axis, 0) == _replaced(x.shape, axis, 0) and y.shape[axis:]]
    others = [g.pick(*fitting, None) or g.fed(_replaced(x.shape, axis, g.size())) for _ in range(g.pick(1, 2))]
    shape = _replaced(x.shape, axis, sum(y.shape[axis] for y in (x, *others)))
    return g.after(x, "Concat", *(y.name for y in others), shape=shape, axis=spelled)


STEPS = [unary, binary, chain, product, product, convolution, convolution, pool, norm, softmax, attention, reduction]
STEPS += [reshape, transpose, transpose, part, join]
