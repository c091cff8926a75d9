"""The products of docs/numerics.md. `weights` holds the indices of the inputs that are weights.

`only`, where given, lists the flat indices of the outputs to compute. The result is then a vector of just those.
"""

import string

import numpy as np

from tests.oracle.ieee import fma32, fma64
from tests.oracle.sums import collapse, exact_sum
from tests.oracle.windows import Windows

F = np.float32


def chain(terms, dtype):
    s = dtype.type(0)
    for a, b in terms:
        s = {"float32": fma32, "float64": fma64}[dtype.name](a, b, s) if dtype.kind == "f" else a * b + s
    return s


def product(left, right, has_weight):
    dtype = np.asarray(left).dtype
    terms = list(zip(left, right, strict=True))
    blocks = [terms[start : start + 256] for start in range(0, len(terms), 256)] if has_weight else [terms]
    total = dtype.type(0)
    for block in blocks:
        total = total + chain(block, dtype)
    return total


def _outputs(element, shape, dtype, only=None):
    if only is None:
        return np.array([element(*index) for index in np.ndindex(*shape)], dtype).reshape(shape)
    return np.array([element(*np.unravel_index(index, shape)) for index in only], dtype)


def _has_weight(weights):
    return 0 in weights or 1 in weights


def matmul(a, b, weights=(), only=None):
    rows = a[None] if a.ndim == 1 else a
    columns = b[None] if b.ndim == 1 else b.swapaxes(-1, -2)
    rows, columns = np.broadcast_arrays(rows[..., :, None, :], columns[..., None, :, :])
    y = _outputs(
        lambda *index: product(rows[index], columns[index], _has_weight(weights)), rows.shape[:-1], a.dtype, only
    )
    return y if only is not None else y.squeeze((-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1))


def gemm(a, b, c=None, weights=(), only=None, alpha=1.0, beta=1.0, transA=0, transB=0):
    a, b = a.T if transA else a, b.T if transB else b
    shape = len(a), b.shape[1]

    def element(i, j):
        scaled = product(a[i], b[:, j], _has_weight(weights)) * a.dtype.type(F(alpha))
        return scaled if c is None or beta == 0 else scaled + np.broadcast_to(c, shape)[i, j] * a.dtype.type(F(beta))

    return _outputs(element, shape, a.dtype, only)


def conv(x, w, bias=None, weights=(), only=None, group=1, kernel_shape=None, **geometry):
    windows = Windows(x.shape[2:], kernel_shape or w.shape[2:], **geometry)
    filters, channels = w.shape[:2]

    def element(n, m, *position):
        first = m // (filters // group) * channels
        patch = np.array([windows.read(x[n, first + c], position, 0) for c in range(channels)])
        p = product(patch.T.flat, w[m].reshape(channels, -1).T.flat, _has_weight(weights))
        return p if bias is None else p + bias[m]

    return _outputs(element, (len(x), filters, *windows.shape), x.dtype, only)


def _parse(equation, inputs):
    """The labels of each input and of the output, with digits for the axes of an ellipsis."""
    left, arrow, output = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    hidden = [x.ndim - len(term.replace("...", "")) for term, x in zip(terms, inputs, strict=True)]
    digits = string.digits[: max(hidden)]
    if not arrow:
        output = "..." + "".join(sorted(label for label in left if label.isalpha() and left.count(label) == 1))
    terms = [term.replace("...", digits[len(digits) - count :]) for term, count in zip(terms, hidden, strict=True)]
    return terms, output.replace("...", digits)


def _spread(x, term, labels):
    """The diagonal of `x`, with an axis for each of `labels`. Those not in `term` have size 1."""
    shape = [x.shape[term.index(label)] if label in term else 1 for label in labels]
    return _outputs(lambda *index: x[tuple(index[labels.index(label)] for label in term)], shape, x.dtype)


def _contract(left, right, axes, has_weight):
    left, right = (np.moveaxis(x, axes, range(-len(axes), 0)) for x in np.broadcast_arrays(left, right))
    kept = left.shape[: left.ndim - len(axes)]
    y = _outputs(lambda *index: product(np.ravel(left[index]), np.ravel(right[index]), has_weight), kept, left.dtype)
    return np.expand_dims(y, axes)


def einsum(*inputs, equation, weights=()):
    terms, output = _parse(equation, inputs)
    labels = list(dict.fromkeys("".join(terms)))

    def axes(wanted):
        return [axis for axis, label in enumerate(labels) if label in wanted]

    operands, shared = [], []
    for index, (x, term) in enumerate(zip(inputs, terms, strict=True)):
        private = set(term).difference(output, *terms[:index], *terms[index + 1 :])
        spread = _spread(x, term, labels)
        operands.append(collapse(exact_sum, spread, axes(private)) if private else spread)
        shared.append(set(term) - private)
    y = operands[0]
    for index in range(1, len(inputs)):
        summed = shared[index].difference(output, *terms[index + 1 :])
        has_weight = index in weights or all(earlier in weights for earlier in range(index))
        y = _contract(y, operands[index], axes(summed), has_weight)
    order = [labels.index(label) for label in output]
    return np.moveaxis(y, order, range(len(order))).reshape([y.shape[axis] for axis in order])


def _determinant(rows):
    result = np.float64(1)
    while len(rows):
        best = np.argmax(abs(rows[:, 0]))
        rows[[0, best]] = rows[[best, 0]]
        pivot = rows[0, 0]
        result = result * (-pivot if best else pivot)
        if pivot == 0:
            break
        rows = rows[1:, 1:] - rows[0, 1:] * (rows[1:, :1] / pivot)
    return result + 0


def det(x):
    return _outputs(lambda *index: _determinant(x[index].astype(np.float64)), x.shape[:-2], x.dtype)
