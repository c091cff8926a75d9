"""The page of `inspect --html`: the source graph and the emitted graph, and what became of each node."""

import itertools
import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from atc_det.inspection.drawing import Drawing, Item
from atc_det.inspection.pages import asset, page
from atc_det.inspection.recipes import is_whole_model
from atc_det.inspection.report import describe
from atc_det.runtime.artifact import Artifact
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.ir.element_types import ELEMENT_TYPES
from atc_det.runtime.ir.graph import DOMAIN, Graph, Node, ValueInfo
from atc_det.runtime.operators.dispatch import operator_of
from atc_det.runtime.shape_limits import spell_profile, spell_ranges

# Where a source node became several, it takes the first of their statuses in this order.
_STATUSES = "delegated", "fused", "rewritten", "kept"


def graph_page(artifact: Artifact, title: str) -> str:
    report, limits = describe(artifact), artifact.manifest.shape_limits
    before, after = _source(artifact), Drawing(_outline(artifact.graph, itertools.count()))
    _link(before, after, list(artifact.graph.all_nodes()))
    operators = [each | {"attributes": _as_json_text(each["attributes"])} for each in report["operators"]]
    data = {
        "title": title,
        "report": report | {"options": _as_json_text(report["options"]), "operators": operators},
        "limits": [
            *(f"{name}: {spell_ranges(axes)}" for name, axes in limits.ranges.items()),
            *map(spell_profile, limits.profiles),
        ],
        "before": before and _side(before),
        "after": _side(after),
    }
    scripts = [asset(f"{name}.js") for name in ("shapes", "pane", "panel", "graph")]
    return page(f"{title} - atc-det inspect", data, asset("graph.html"), [asset("graph.css")], scripts)


def _as_json_text(values: dict[str, Any]) -> dict[str, str]:
    """A seed or a bound may have more digits than JavaScript's numbers."""
    return {name: json.dumps(value, ensure_ascii=False) for name, value in values.items() if value is not None}


def _side(drawing: Drawing) -> dict[str, Any]:
    return {"items": [*map(vars, drawing.items)], "sheets": [*map(vars, drawing.sheets)]}


def _source(artifact: Artifact) -> Drawing | None:
    if not artifact.outline:
        return None
    try:
        return Drawing(json.loads(bytes(artifact.outline)))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        problem = f"The artifact's outline of its source is inconsistent ({error!r:.200}). Compile the model again."
        raise AtcError(Code.BAD_ARTIFACT, problem) from error


def _outline(graph: Graph, ids: Iterator[int]) -> dict[str, Any]:
    """Operators have the report's ids. Fused bodies are listed with their node, not drawn."""

    def entry(node: Node) -> dict[str, Any]:
        own, graphs = next(ids), {name: _outline(inner, ids) for name, inner in node.subgraphs.items()}
        return {
            "name": (*node.sources, *node.outputs, "")[0],
            "op_type": node.op_type,
            "domain": node.domain,
            "inputs": (*node.inputs, *(node.delegate.weights if node.delegate else ())),
            "outputs": node.outputs,
            "graphs": graphs if graphs and operator_of(node)[0].is_on_host else {},
            "operator": own,
        }

    weights = (ValueInfo(k, f"tensor({ELEMENT_TYPES[v.dtype][1]})", [*v.shape]) for k, v in graph.constants.items())
    return {
        "inputs": [*map(asdict, graph.user_inputs)],
        "outputs": [*map(asdict, graph.outputs)],
        "constants": [*map(asdict, weights)],
        "nodes": [*map(entry, graph.nodes)],
    }


def _link(before: Drawing | None, after: Drawing, operators: list[Node]) -> None:
    """Gives the nodes of both sides their statuses and links."""
    sources = before.items if before else []
    by_name = {item.name: number for number, item in enumerate(sources) if item.status == "kept"}
    for number, item in enumerate(after.items):
        if item.operator is not None:
            node = operators[item.operator]
            names = by_name if is_whole_model(node) else dict.fromkeys(node.sources)
            item.links = [by_name[name] for name in names if name in by_name]
            item.status = _status(node, [sources[link] for link in item.links] if before else None)
            for link in item.links:
                sources[link].links.append(number)
    if before:
        for number in by_name.values():
            _mark_source(sources[number], before, after)


def _status(node: Node, sources: list[Item] | None) -> str:
    if node.delegate:
        return "delegated"
    if len(set(node.sources)) > 1:
        return "fused"
    is_same = sources is None or [item.label for item in sources] == [node.op_type]
    return "kept" if node.domain != DOMAIN and is_same else "rewritten"


def _mark_source(item: Item, before: Drawing, after: Drawing) -> None:
    owner = before.sheets[item.sheet].owner
    if not item.links and owner is not None and before.items[owner].status == "delegated":
        item.links = before.items[owner].links
    statuses = {after.items[link].status for link in item.links}
    item.status = next((status for status in _STATUSES if status in statuses), "removed")
