"""Level 2 takes a scale for each row where it can, and says where it cannot."""

import numpy as np
import pytest

from atc_det.commands.main import main
from tests.support import (
    assert_same_bytes,
    compile_model,
    named_model,
    onnx_runtime,
    open_named,
    open_session,
    parse,
    relative_error,
    rows,
)

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((5, 4, 6, 6), np.float32) * np.float32([1, 2, 3, 4, 5]).reshape(5, 1, 1, 1)
WEIGHTS = {
    "matrix": RANDOM.integers(-128, 128, (6, 7), np.int8),
    "filters": RANDOM.integers(0, 256, (3, 4, 3, 3), np.uint8),
    "middle": np.array(128, np.uint8),
    "columns": RANDOM.random(7, np.float32),
    "step": np.array(0.01, np.float32),
}
MATMUL = "i = MatMulInteger(q, matrix, z)  f = Cast<to = 1>(i)"


def model(body):
    text = f"g (float[N, 4, 6, 6] x) => (float[N, ?, ?, ?] y) {{ q, s, z = DynamicQuantizeLinear(x)  {body} }}"
    return parse(text, weights=WEIGHTS)


@pytest.mark.parametrize(
    "body",
    [
        f"{MATMUL}  both = Mul(s, columns)  y = Mul(f, both)",
        f"{MATMUL}  g = Mul(f, step)  y = Mul(s, g)",
        "i = ConvInteger<pads=[1, 1, 1, 1]>(q, filters, z, middle) f = Cast<to=1>(i) b = Mul(s, step) y = Mul(f, b)",
    ],
)
def test_a_scale_that_only_rescales_is_taken_by_rows(body, caplog):
    session = open_session(model(body))
    (together,) = session.run(None, {"x": X})
    assert "a scale for each row" in caplog.text
    assert_same_bytes(np.concatenate([session.run(None, {"x": X[[row]]})[0] for row in range(5)]), together)
    assert 0 < relative_error(together, onnx_runtime(model(body), {"x": X})[0]) < 0.03


@pytest.mark.parametrize(
    "body",
    [
        "y = DequantizeLinear(q, s, z)",
        f"{MATMUL}  y = Add(f, s)",
        f"{MATMUL}  t = Transpose<perm = [0, 2, 1, 3]>(f)  y = Mul(t, s)",
    ],
)
def test_any_other_runs_as_written_and_loses_the_batch_promise(body, caplog, capsys, tmp_path):
    assert main(["inspect", str(compile_model(model(body), tmp_path))]) == 0
    assert "depends on its batch mates" in caplog.text and "promise is withdrawn" in capsys.readouterr().out
    assert_same_bytes(open_session(model(body)).run(None, {"x": X}), onnx_runtime(model(body), {"x": X}))


def test_minilm_int8_ignores_batch_and_threads_and_beats_onnx_runtime():
    source, feeds = named_model("minilm_int8")
    session = open_named("minilm_int8", threads=1)
    (ours,) = session.run(None, feeds)
    assert_same_bytes(open_named("minilm_int8", threads=8).run(None, feeds), [ours])
    for chosen in [2], [5, 2], RANDOM.integers(8, size=19):
        assert_same_bytes(session.run(None, rows(feeds, chosen)), [ours[chosen]])

    real = feeds["attention_mask"] > 0
    truth, theirs = (onnx_runtime(path, feeds)[0][real] for path in (named_model("minilm")[0], source))
    print(f"errors: {relative_error(ours[real], truth):.3f}, ONNX Runtime's {relative_error(theirs, truth):.3f}")
    assert relative_error(ours[real], truth) <= 0.8 * relative_error(theirs, truth)
