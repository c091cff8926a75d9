"""Runs an artifact on shapes that it does not declare, to see how its outputs would follow them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from atc_det.runtime import artifact
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.execution.baseline import Baseline
from atc_det.runtime.feeds import checked_feeds, noise_feeds
from atc_det.runtime.ir.graph import Node
from atc_det.runtime.session import InferenceSession


def run_at_any_shape(session: InferenceSession, path: Path, feeds: Mapping[str, Any]) -> dict[str, Any]:
    """The outputs by name, or none if the graph itself depends on the declared sizes."""
    graph = artifact.read(path).graph
    graph = replace(graph, inputs=tuple(replace(value, shape=None) for value in graph.inputs))
    feeds = checked_feeds(graph, feeds)
    try:
        if session.level == 0:
            graph = replace(graph, nodes=tuple(map(_without_shapes, graph.nodes)))
            return Baseline(graph, session.threads, 0).run(feeds, None)
        from atc_det.runtime.execution.executor import Executor  # Level 0 does without the operators.

        return Executor(graph, session.threads).run({**feeds, **noise_feeds(graph, 0, 0, None)})
    except MemoryError:
        return {}
    except AtcError as error:
        if error.code not in (Code.NODE_FAILED, Code.OUT_OF_MEMORY, Code.BAD_ENVIRONMENT):
            raise
        return {}


def _without_shapes(node: Node) -> Node:
    """ONNX Runtime checks feeds against the shapes in its own model."""
    import onnx

    assert node.delegate is not None
    model = onnx.load_from_string(node.delegate.model)
    for value in (*model.graph.input, *model.graph.output, *model.graph.value_info):
        for dimension in value.type.tensor_type.shape.dim:
            dimension.Clear()
    return replace(node, delegate=replace(node.delegate, model=model.SerializeToString()))
