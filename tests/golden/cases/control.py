"""Subgraphs, sequences and random operators."""

import numpy as np

from tests.golden.builder import element_type, subgraph

SCAN_BODY = """body (float[5] before, float[5] item) => (float[5] after, float[5] seen) {
    after = Add(before, item)
    seen = Tanh(after)
}"""


def control_flow(b):
    x, state = b.normal_feed(4, 5), b.normal_feed(5)
    for condition in True, False:
        then_branch = subgraph(f"yes () => (float[4, 5] grown) {{ grown = Exp({x}) }}")
        else_branch = subgraph(f"no () => (float[4, 5] bounded) {{ bounded = Tanh({x}) }}")
        b.node("If", b.feed(condition), then_branch=then_branch, else_branch=else_branch)
    shrinking = subgraph("""body (int64 i, bool going, float[5] before) => (bool again, float[5] after, float[5] seen) {
        again = Identity(going)
        factor = Constant<value_float = 1e-10>()
        after = Mul(before, factor)
        seen = Neg(after)
    }""")
    b.node("Loop", b.feed(5), True, state, body=shrinking, outputs=2)
    b.node("Scan", state, x, body=subgraph(SCAN_BODY), num_scan_inputs=1, scan_input_directions=[1], outputs=2)
    items = b.inner("SequenceInsert", b.inner("SplitToSequence", x, keepdims=0), state, 1)
    items = b.inner("Identity", b.inner("SequenceErase", items, 0))
    mapped = b.inner("SequenceMap", items, body=subgraph("body (float[5] item) => (float[5] e) { e = Exp(item) }"))
    b.node("ConcatFromSequence", mapped, axis=0, new_axis=1)
    b.node("SequenceAt", b.inner("SequenceConstruct", x, state), b.feed(-1))
    b.node("SequenceLength", b.inner("SequenceEmpty"))
    b.each("OptionalHasElement OptionalGetElement", b.inner("Optional", x))
    either = {
        branch: subgraph(f"{branch} () => (seq(float[5]) same) {{ same = Identity({items}) }}")
        for branch in ("then_branch", "else_branch")
    }
    b.node("ConcatFromSequence", b.inner("If", b.feed(True), **either), axis=0)


def noise(b):
    x = b.normal_feed(3, 21)
    for dtype in np.float32, np.float64, np.float16:
        b.node("RandomUniform", shape=[3, 21], dtype=element_type(dtype), low=-0.3, high=1.9)
        b.node("RandomNormal", shape=[3, 2, 9], dtype=element_type(dtype), mean=0.3, scale=1.9, seed=4.5)
    b.each("RandomUniformLike RandomNormalLike", x)
    b.node("RandomUniformLike", x, seed=1e-40)
    b.node("Bernoulli", b.feed(b.random.random((3, 21), np.float32)))
    b.node("Multinomial", x, sample_size=9)
    b.node("Dropout", x, np.float32(0.3), b.feed(True), outputs=2)
    walk = subgraph("""body (int64 i, bool going, float[3, 21] before) => (bool again, float[3, 21] after, float[2] u) {
        again = Identity(going)
        step = RandomNormalLike(before)
        after = Add(before, step)
        u = RandomUniform<shape = [2]>()
    }""")
    b.node("Loop", b.feed(3), True, x, body=walk, outputs=2)


def opset8(b):
    b.opset = 8
    x = b.normal_feed(2, 4, 5)
    b.node("Scan", b.feed([4, 2]), b.normal_feed(2, 5), x, body=subgraph(SCAN_BODY), num_scan_inputs=1, outputs=2)
    b.each("Softmax LogSoftmax Hardmax", x, axis=1)
    b.node("Upsample", x, scales=[1.0, 1.5, 2.0])
