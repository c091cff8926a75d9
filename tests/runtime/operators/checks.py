"""One node with its inputs, and the comparisons that every family of operators goes through."""

import numpy as np
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tests.oracle.nodes import evaluate
from tests.support import assert_same_bytes, one_node, onnx_runtime, open_session

LAYOUTS = ["dense", "transposed", "channels last", "every other", "backwards", "expanded"]


class Node:
    """`options` are those of `one_node`. In any layout but "dense", inputs are strided views made by another node."""

    def __init__(self, op_type, /, *inputs, layout="dense", attributes=(), **options):
        options.update(attributes)  # For a recurrent cell's own `layout`.
        self.op_type, self.layout = op_type, layout
        self.options = {name: value for name, value in options.items() if value is not None}
        self.inputs = [x if x is None else np.asarray(x) for x in inputs]
        if layout == "expanded" and self.inputs[0].ndim:
            self.inputs[0] = np.broadcast_to(self.inputs[0][..., :1], self.inputs[0].shape).copy()

    def __repr__(self):
        return f"Node({self.op_type}, {[np.shape(x) for x in self.inputs]}, {self.layout}, {self.options})"

    def model(self):
        model, feeds = one_node(self.op_type, self.inputs, **self.options)
        for value in model.graph.input:
            if view := _view(self.layout, value.name, feeds[value.name]):
                source, op_type, operands, attributes = view
                names = [f"{value.name}_{index}" for index in range(len(operands) + 1)]
                model.graph.initializer.extend(map(numpy_helper.from_array, map(np.int64, operands), names[1:]))
                model.graph.node.insert(0, helper.make_node(op_type, names, [value.name], **attributes))
                del feeds[value.name]
                value.name, feeds[names[0]] = names[0], np.ascontiguousarray(source)
        return model, feeds

    def run(self, level=2, threads=2):
        model, feeds = self.model()
        return open_session(model, level, threads).run(None, feeds)

    def oracle(self, **options):
        results = evaluate(self.op_type, self.inputs, **self.options, **options)
        return results if isinstance(results, list) else [results]


def _view(layout, name, x):
    """An array, and the operator, operands and attributes that make `x` of it."""
    # Computed axes or sizes would end the segment, and the other views would be made dense at its edge.
    may_shape_the_result = name != "x0" and x.dtype == np.int64 and x.ndim == 1
    if layout == "dense" or x.ndim == 0 or may_shape_the_result:
        return None
    axes = list(range(x.ndim))
    if layout == "expanded":
        return (x[..., :1], "Expand", [x.shape], {}) if name == "x0" else None
    if layout == "backwards":
        return np.flip(x), "Slice", [[-1] * x.ndim, [-(2**62)] * x.ndim, axes, [-1] * x.ndim], {}
    if layout == "every other":
        spaced = np.ones((*x.shape[:-1], 2 * x.shape[-1] + 1), x.dtype)
        spaced[..., 1::2] = x
        return spaced, "Slice", [[1], [2**62], axes[-1:], [2]], {}
    order = axes[::-1] if layout == "transposed" else [0, *axes[2:], *axes[1:2]]
    return x.transpose(order), "Transpose", [], {"perm": np.argsort(order).tolist()}


def assert_follows_oracle(node):
    assert_same_bytes(node.run(), node.oracle())


def assert_sample_follows_oracle(node, count=12):
    """For large products: the first and last outputs, and some at random."""
    (y,) = node.run()
    chosen = [0, y.size - 1, *np.random.default_rng(0).integers(y.size, size=count)]
    assert_same_bytes([y.flat[chosen]], node.oracle(only=chosen))


def assert_others_are_close_to_oracle(node):
    """ONNX Runtime shows that the oracle reads the specification rightly. For inputs of about unit size."""
    expected = node.oracle()
    # No views for ONNX Runtime: its optimiser wrongly fuses a Transpose into a product with a vector.
    for results in onnx_runtime(*one_node(node.op_type, node.inputs, **node.options)), node.run(level=1):
        for actual, wanted in zip(results, expected, strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-5, strict=True)


def onnx_reference(model, feeds):
    return ReferenceEvaluator(model).run(None, feeds)


def assert_close_to_peer(node, peer=onnx_runtime):
    """Another runtime shows that the product and the oracle share no misreading. For inputs of about unit size."""
    expected = peer(*one_node(node.op_type, node.inputs, **node.options))
    for actual, wanted in zip(node.run(), expected, strict=True):
        tolerance = 1e-5 if actual.dtype.kind == "f" else 0
        np.testing.assert_allclose(actual, wanted, rtol=tolerance, atol=tolerance, strict=True)
