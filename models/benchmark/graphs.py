"""Small made-up models, for kinds of work that the real ones do not isolate."""

from pathlib import Path

import numpy as np
import onnx

from models.fetch import Feeds
from models.make_examples import with_weights


def write(folder: str, body: str, inputs: dict[str, tuple[int, ...]], **weights: tuple[int, ...]) -> tuple[Path, Feeds]:
    """`body` makes `y`."""
    declared = ", ".join(f"float{list(shape)} {name}" for name, shape in inputs.items())
    path = Path(folder, "model.onnx")
    onnx.save(
        with_weights(f'<ir_version: 8, opset_import: ["": 17]> g ({declared}) => (float[] y) {{ {body} }}', weights),
        path,
    )
    return path, {
        name: np.random.RandomState(0).uniform(-1, 1, shape).astype(np.float32) for name, shape in inputs.items()
    }


def depthwise_network(folder: str) -> tuple[Path, Feeds]:
    """The layers of MobileNetV2, with noise for weights."""
    lines: list[str] = ["low = Constant<value_float = 0.0>()  high = Constant<value_float = 6.0>()"]
    weights: dict[str, tuple[int, ...]] = {}

    def convolve(
        x: str, inputs: int, outputs: int, size: int = 1, stride: int = 1, group: int = 1, clips: bool = True
    ) -> str:
        n = len(weights)
        weights.update({f"w{n}": (outputs, inputs // group, size, size), f"b{n}": (outputs,)})
        lines.append(
            f"c{n} = Conv<strides = {[stride] * 2}, pads = {[size // 2] * 4}, group = {group}>({x}, w{n}, b{n})"
        )
        lines.extend([f"r{n} = Clip(c{n}, low, high)"] * clips)
        return f"r{n}" if clips else f"c{n}"

    x, width = convolve("x", 3, 32, 3, 2), 32
    for growth, outputs, repeats, first_stride in (
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    ):
        for repeat in range(repeats):
            wide = width * growth
            y = convolve(
                convolve(x, width, wide) if growth > 1 else x, wide, wide, 3, 1 if repeat else first_stride, wide
            )
            y = convolve(y, wide, outputs, clips=False)
            lines.extend([f"{y}_sum = Add({y}, {x})"] * bool(repeat))
            x, width = f"{y}_sum" if repeat else y, outputs
    last = convolve(x, width, 1280)
    return write(folder, "\n".join([*lines, f"y = GlobalAveragePool({last})"]), {"x": (1, 3, 224, 224)}, **weights)
