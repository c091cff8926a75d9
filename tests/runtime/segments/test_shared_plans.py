"""Equal layers share a plan."""

import numpy as np

from atc_det.runtime.segments import blocks
from tests.support import assert_same_bytes, open_session, parse, run_node
from tests.support.arrays import normal


def test_equal_layers_share_a_plan_and_keep_their_own_weights(monkeypatch):
    transposes = "".join(f"t{n + 1}_# = Transpose(t{n}_#)  " for n in range(8))
    layer = f"t0_# = Neg(x#)  {transposes}  p# = MatMul(t8_#, w#)  s# = Mul(p#, c#)  x@ = Add(s#, x#)\n"
    layers = "".join(layer.replace("#", str(i)).replace("@", str(i + 1)) for i in range(9))
    weights = {f"w{i}": normal(20, 20) for i in range(9)}
    weights |= {f"c{i}": np.array(0.5 if i == 5 else 0.25, np.float32) for i in range(9)}
    session = open_session(parse(f"g (float[N, 20] x0) => (float[N, 20] x9) {{ {layers} }}", weights=weights))
    planned, plan_node, expected = [], blocks.plan_node, normal(3, 20)
    monkeypatch.setattr(blocks, "plan_node", lambda *arguments: planned.append(1) or plan_node(*arguments))
    (actual,) = session.run(None, {"x0": expected})
    assert len(planned) == 3 * 10  # Most layers, the one with another factor, and the last.
    for i in range(9):
        expected = run_node("MatMul", [-expected, weights[f"w{i}"]], weights=[1]) * weights[f"c{i}"] + expected
    assert_same_bytes(actual, expected)
