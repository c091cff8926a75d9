"""`atc-det inspect`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from atc_det.commands.run import ArtifactPath
from atc_det.commands.terminal import printable, say
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.files import is_same_file

if TYPE_CHECKING:
    from atc_det.runtime.artifact import Artifact

_PROMISES = {
    0: "no promise; ONNX Runtime runs the whole model",
    1: "the same bytes on every run, process and thread count",
    2: "the same bytes in any row, batch, padding, thread count, processor and later release",
}
_WITHOUT_BATCHES = "the same bytes on any thread count, processor and later release, for the same batch and padding"


def inspect_command(
    path: ArtifactPath,
    onnx: Annotated[Path | None, typer.Option("--onnx", help="Write the emitted graph to this ONNX file.")] = None,
) -> None:
    """Describe an artifact: its level, inputs, outputs and operators."""
    from atc_det.runtime import artifact

    if onnx and is_same_file(onnx, path):
        raise AtcError(Code.BAD_OPTION, f"{str(onnx)!r} would replace the artifact. Choose another --onnx.")
    loaded = artifact.read(path)
    if onnx:
        from atc_det.inspection.export import to_onnx
        from atc_det.passes.save import save

        save(to_onnx(loaded), onnx)
    for line in _summary(loaded):
        say(printable(line))


def _summary(artifact: "Artifact") -> Iterator[str]:
    manifest, graph = artifact.manifest, artifact.graph
    mixers = [
        node
        for node in graph.all_nodes()
        if node.op_type == "StrictDynamicQuantizeLinear" and "per" not in node.attributes
    ]
    yield f"Level {manifest.level}: {_WITHOUT_BATCHES if mixers else _PROMISES[manifest.level]}"
    yield from (f"  The batch promise is withdrawn: the {node} takes one scale from the whole batch" for node in mixers)
    yield f"Made by {manifest.producer}, format {manifest.format}, numerics {manifest.numerics}"
    yield f"Source SHA-256 {manifest.source_sha256}"
    for heading, values in ("Inputs", graph.user_inputs), ("Outputs", graph.outputs):
        yield heading
        yield from (f"  {value.name}: {value}" for value in values)
    yield "Operators"
    kinds = Counter(
        f"{node.domain}::{node.op_type}".removeprefix("::") + (" (on ONNX Runtime)" if node.delegate else "")
        for node in graph.nodes
    )
    yield from (f"  {count:5}  {kind}" for kind, count in kinds.most_common())
