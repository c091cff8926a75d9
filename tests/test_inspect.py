"""`atc-det inspect`."""

import onnx
import pytest

from tests.support import assert_same_bytes


@pytest.mark.parametrize(("level", "product"), [(0, "MatMul"), (1, "DetMatMul"), (2, "StrictMatMul")])
def test_inspect_writes_valid_onnx(atc, level, product):
    atc("--model=x.onnx", f"--deterministic={int(level > 0)}", f"--deterministic_level={level}")
    status, out, _ = atc("inspect", "x.om", "--onnx", "graph.onnx")
    assert status == 0 and f"Level {level}" in out and "input_ids: int64 [batch, tokens]" in out
    onnx.checker.check_model("graph.onnx", full_check=True)
    graph = onnx.load("graph.onnx").graph
    assert ("atc_det" if level else "", product) in {(node.domain, node.op_type) for node in graph.node}
    emitted, source = (
        {t.name: onnx.numpy_helper.to_array(t) for t in g.initializer} for g in (graph, onnx.load("x.onnx").graph)
    )
    assert_same_bytes(emitted["up"], source["up"])
