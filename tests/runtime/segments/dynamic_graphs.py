"""Random graphs on [batch, 8, height, width], whose nodes take any batch, height and width that they can."""

import re
from ast import literal_eval

import numpy as np

from tests.support import parse

# Each maps x to y, and may read z, an earlier value. Capitals are drawn, and names that end in _ are its own.
STEPS = [
    "y = Relu(x)",
    "y = Add(x, z)",
    "m_ = ReduceMean(z, [A])  y = Mul(x, m_)",
    "m_ = ReduceSum(x, [2, 3])  y = Sub(x, m_)",
    "m_ = ReduceMax(x, [A])  y = Sub(m_, x)",
    "y = Softmax<axis = A>(x)",
    "y = LogSoftmax<axis = A>(x)",
    "y = InstanceNormalization(x, gain, gain)",
    "y = CumSum(x, (A))",
    "y = Trilu<upper = P>(x, (P))",
    "s_ = Shape(x)  k_ = Gather(s_, [A])  y, i_ = TopK<axis = A>(x, k_)",
    'i_ = ArgMax<axis = A>(z)  u_ = ReduceSum(z, [A])  y = ScatterElements<axis = A, reduction = "add">(x, i_, u_)',
    "y = Transpose<perm = [0, 1, 3, 2]>(x)",
    "y = Transpose<perm = [2, 1, 0, 3]>(x)",
    "y = Concat<axis = A>(x, z)",
    "y = Conv<pads = [P, P, P, P], strides = [S, S]>(x, filters, gain)",
    'y = Conv<auto_pad = "SAME_UPPER", strides = [S, S], dilations = [1, 1]>(x, filters)',
    "y = Conv<group = 8, pads = [1, P, 1, P], strides = [S, S], dilations = [S, 1]>(x, depthwise)",
    "y = ConvTranspose<strides = [S, S], pads = [P, 0, 0, P]>(x, filters)",
    "y = ConvTranspose<group = 8, strides = [S, 2], pads = [1, P, 0, 1], dilations = [S, 1]>(x, depthwise)",
    "c_ = Slice(x, [0], [1], [1])  f_ = Conv<pads = [1, P, 1, P], strides = [S, S]>(c_, thin)"
    "  y = Concat<axis = 1>(f_, f_, f_, f_)",
    "y = MaxPool<kernel_shape = [2, 3], strides = [S, S], ceil_mode = P, pads = [0, 1, P, 1]>(x)",
    'y = MaxPool<kernel_shape = [9, 9], auto_pad = "SAME_LOWER", strides = [S, S]>(x)',
    "y = AveragePool<kernel_shape = [3, 2], strides = [S, S], ceil_mode = P, count_include_pad = P,"
    " pads = [1, 0, 1, P]>(x)",
    "y = Slice(x, [N], [E], [A], [S])",
    "y = Slice(x, [-1], [-1000], [A], [-S])",
    'y = Pad<mode = "M">(x, [P, S], , [A])',
    "y = Pad(x, [N, P], , [A])",
    "y = Tile(x, [1, 1, S, S])",
    'y = Resize<mode = "nearest">(x, , scales)',
    's_ = Shape(z)  y = Resize<mode = "linear">(x, , , s_)',
    "s_ = Shape(z)  m_ = ReduceMin(x, [2, 3])  y = Expand(m_, s_)",
    "s_ = Shape(x)  f_ = Reshape(x, [0, 0, -1])  c_ = Tanh(f_)  y = Reshape(c_, s_)",
    "s_ = Shape<start = 2>(x)  n_ = ReduceProd(s_)  t_ = Concat<axis = 0>([-1, 8, 1], n_)  y = Reshape(x, t_)",
    "s_ = Shape(x)  n_ = Gather(s_, [A])  h_ = Div(n_, [2])  y = Slice(x, h_, n_, [A])",
    "s_ = Shape<start = 3>(x)  f_ = Cast<to = 1>(s_)  g_ = Mul(f_, ratio)  c_ = Ceil(g_)  n_ = Cast<to = 7>(c_)"
    "  y = Slice(x, [0], n_, [3])",
    "s_ = Shape(x)  n_ = Gather(s_, (3))  r_ = Range((0), n_, (1))  f_ = Cast<to = 1>(r_)  y = Add(x, f_)",
    "n_ = Size(x)  f_ = Cast<to = 1>(n_)  y = Div(x, f_)",
    "t_ = Transpose<perm = [0, 2, 3, 1]>(x)  p_ = MatMul(t_, matrix)  y = Transpose<perm = [0, 3, 1, 2]>(p_)",
    "k_ = Transpose<perm = [0, 1, 3, 2]>(z)  s_ = MatMul(x, k_)  p_ = Softmax(s_)  y = MatMul(p_, z)",
    "q_, s_, o_ = DynamicQuantizeLinear(x)  i_ = ConvInteger<pads = [P, P, P, P], strides = [S, S]>(q_, bytes, o_)"
    "  f_ = Cast<to = 1>(i_)  y = Mul(f_, s_)",
    "s_ = Shape(x)  n_ = Gather(s_, (A))  c_ = Greater(n_, (4))  y = If(c_) <then_branch = t_ () => (float[] a_) {"
    " a_ = Neg(x) }, else_branch = e_ () => (float[] b_) { b_ = Concat<axis = 2>(x, x) }>",
    "s_ = Shape(x)  c_ = Greater(x, ratio)  i_ = Cast<to = 7>(c_)  r_ = ReduceSum(i_, [3])  k_ = ReduceMax(r_)"
    "  n_ = Reshape(k_, [1])  y = Slice(x, [0], n_, [3])",
]


def dynamic_graph(seed):
    random = np.random.default_rng(seed)
    shapes = {"filters": (8, 8, 3, 3), "depthwise": (8, 1, 3, 3), "thin": (2, 1, 3, 3), "matrix": (8, 8), "gain": (8,)}
    weights = {name: random.standard_normal(shape, np.float32) / 4 for name, shape in shapes.items()}
    weights |= {"scales": np.float32([1, 1, 2, 1.5]), "ratio": np.float32(0.7)}
    weights["bytes"] = random.integers(-60, 60, (8, 8, 3, 3), np.int8)
    choices = {"A": [0, 2, 3, 3], "P": [0, 1], "S": [1, 2], "N": [-2, 0, 1], "E": [-1, 5, 2**62]}
    choices["M"] = ["constant", "reflect", "edge", "wrap"]

    def as_weight(match):
        weights[name := f"c{len(weights)}"] = np.array(literal_eval(match[0]), np.int64)
        return name

    values, lines = ["v0", "v1"], []
    for index in range(2, 2 + random.integers(1, 7)):
        names = {"x": values[-1], "y": f"v{index}", "z": random.choice(values[-3:])}
        line = re.sub(r"\b[xyz]\b", lambda match, names=names: names[match[0]], random.choice(STEPS))
        axis = random.choice(choices["A"])
        line = re.sub(
            r"\b[APSNEM]\b", lambda m, axis=axis: str(axis if m[0] == "A" else random.choice(choices[m[0]])), line
        )
        line = re.sub(r"(?<=\(|,) ?(\[[-\d, ]+\]|\(\d\))(?=[,)])", as_weight, line)
        lines.append(re.sub(r"\b(\w)_\b", rf"\1_{index}", line))
        values.append(f"v{index}")
    outputs = ", ".join(f"float[] {name}" for name in dict.fromkeys([values[-1], random.choice(values[2:])]))
    inputs = "float[batch, 8, h, w] v0, float[batch, 8, height, width] v1"
    return parse(f"g ({inputs}) => ({outputs}) {{ {'  '.join(lines)} }}", 21, weights)


def dynamic_feeds(seed, count):
    """Sizes of 0 and 1 are among them, and `v0` is sometimes one that only broadcasts to `v1`."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        shape = [
            random.choice([0, 1, 1, 1, 2, 2, 3, 3]),
            8,
            *random.choice([0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 12, 16, 17, 20, 33], 2),
        ]
        other = [*shape[:2], *(1 if random.random() < 0.15 else size for size in shape[2:])]
        yield {"v0": random.standard_normal(other, np.float32), "v1": random.standard_normal(shape, np.float32)}
