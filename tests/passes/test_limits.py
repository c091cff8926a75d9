"""The limits on models and on folding in docs/limits.md: at each one the model works, and past it comes a refusal."""

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from onnx import helper

import atc_det
from atc_det.passes import fold
from atc_det.passes.reading import limits
from atc_det.runtime import artifact
from tests.support import assert_same_bytes, compile_model, open_session, parse

X = np.arange(2, dtype=np.float32)
FEEDS = {"x": X, "c": np.array(True)}
MIB = 1 << 20


def nest(node, depth, source="x"):
    """Puts `depth` levels of If around a Neg, in place: a message this deep could not be copied."""
    for level in range(depth):
        node.op_type = "If"
        node.input.append("c")
        for name in "else_branch", "then_branch":
            arm = node.attribute.add(name=name, type=onnx.AttributeProto.GRAPH).g
            arm.name = f"{name}{level}"
            arm.output.append(helper.make_tensor_value_info(arm.name, 1, [2]))
            inner = arm.node.add(op_type="Neg", input=[source], output=[arm.name])
        node = inner
        node.ClearField("input")
    node.input.append(source)


def nested(depth):
    model = parse("g (float[2] x, bool c) => (float[2] y) {}")
    nest(model.graph.node.add(output=["y"]), depth)
    return model


def calling(depth, twice=False, last="b = Neg(a)"):
    def function(number, body):
        return f'<domain: "local", opset_import: ["": 20, "local": 1]> F{number} (a, c) => (b) {{ {body} }}'

    body = "t = local.F{0}(a, c)  b = local.F{0}(t, c)" if twice else "b = local.F{0}(a, c)"
    functions = [*(function(number, body.format(number + 1)) for number in range(1, depth)), function(depth, last)]
    main = "g (float[2] x, bool c) => (float[2] y) { y = local.F1(x, c) }"
    return parse("\n".join([main, *functions]), domains=', "local": 1')


@pytest.mark.parametrize("level", [0, 2])
def test_the_deepest_nesting_runs(level):
    for model in nested(limits.DEEPEST_SUBGRAPH), calling(limits.DEEPEST_CALL):
        assert_same_bytes(open_session(model, level).run(None, FEEDS), [-X])


def nested_through_a_call():
    model = calling(1, last="")
    nest(model.functions[0].node.add(output=["b"]), 16, "a")
    inner = model.graph.node[0]
    inner.Clear()
    inner.output.append("y")
    nest(inner, 16)
    while inner.attribute:
        inner = inner.attribute[1].g.node[0]
    inner.op_type, inner.domain = "F1", "local"
    inner.input.append("c")
    return model


def copying_a_constant():
    model = calling(12, twice=True)
    value = onnx.numpy_helper.from_array(np.zeros(MIB, np.uint8))
    model.functions[-1].node.append(helper.make_node("Constant", [], ["w"], value=value))
    return model


def many_functions():
    model = calling(1)
    model.functions.extend(onnx.FunctionProto(name=f"G{number}") for number in range(limits.MOST_FUNCTIONS))
    return model


def protobuf_names_the_depth():
    """Older releases only say that they cannot parse such a file."""
    with pytest.raises(DecodeError) as caught:
        onnx.ModelProto.FromString(nested(90).SerializeToString())
    return "MaxDepth" in str(caught.value)


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize(
    ("make", "refusal"),
    [
        (lambda: nested(limits.DEEPEST_SUBGRAPH + 1), "E20008.*30 levels"),
        (lambda: nested(90), "E20008.*30 levels" if protobuf_names_the_depth() else "E21001"),
        (nested_through_a_call, "E20008.*30 levels"),
        (lambda: calling(limits.DEEPEST_CALL + 1), "E20008.*64 levels of function calls"),
        (lambda: calling(1500), "E20008.*64 levels of function calls"),
        (lambda: calling(60, twice=True), "E20008.*500,000 nodes"),
        (copying_a_constant, "E20008.*bytes of constants"),
        (many_functions, "E20008.*10,000 local functions"),
        (lambda: calling(3, last="b = local.F1(a, c)"), "E21002.*'F.' is recursive"),
    ],
)
def test_past_a_limit_on_nesting(make, refusal, level, tmp_path):
    with pytest.raises(atc_det.AtcError, match=refusal):
        compile_model(make(), tmp_path, level)


def folded_bytes(model, folder):
    return sum(array.nbytes for array in artifact.read(compile_model(model, folder)).graph.constants.values())


def test_a_chain_of_folds_cannot_grow_exponentially(tmp_path):
    links = "  ".join(f"v{n + 1} = Concat<axis = 0>(v{n}, v{n})" for n in range(40))
    model = parse(f"g (float x) => (float[N] y) {{ {links}  y = Add(x, v40) }}", weights={"v0": X})
    assert folded_bytes(model, tmp_path) == fold.ALWAYS_FOLDED_BYTES
    with pytest.raises(atc_det.AtcError, match="E20004"):
        open_session(model).run(None, {"x": X[0]})


def test_folding_stops_at_its_total_and_the_run_does_the_rest(tmp_path, monkeypatch):
    names, weights = [f"v{n}" for n in range(8)], {"w": X[1:], "size": np.array([MIB // 4])}
    body = "  ".join(f"{name} = Expand(w, size)" for name in names)
    model = parse(f"g (float x) => (float[N] y) {{ {body}  y = Sum(x, {', '.join(names)}) }}", weights=weights)
    assert folded_bytes(model, tmp_path) == 8 * MIB
    monkeypatch.setattr(fold, "ALWAYS_ADDED_BYTES", 3 * MIB)
    assert 3 * MIB <= folded_bytes(model, tmp_path) < 4 * MIB
    assert_same_bytes(open_session(model).run(None, {"x": X[1]}), [np.full(MIB // 4, 9, np.float32)])
