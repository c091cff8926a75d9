"""Finds what the options name in the source graph, before a pass can remove it. Needs: a checked graph.

Leaves: a request that holds only the names of the graph's inputs and tensors.
"""

import difflib
from collections.abc import Collection, Iterable
from dataclasses import replace

import onnx_ir as ir

from atc_det.passes.options.request import REQUEST, Preprocessing, Request
from atc_det.passes.support.graphs import name_of
from atc_det.runtime.errors import AtcError, Code

_LONGEST_LIST = 400


def resolve_names(model: ir.Model, level: int) -> None:
    request: Request = model.meta[REQUEST]
    graph, inputs = model.graph, [*map(name_of, model.graph.inputs)]
    shaped = {name: _input(name, inputs, "input_shape") for name in request.input_shapes}
    _once(shaped.values(), "input_shape")
    outputs = _once((_tensor(name, graph, "out_nodes") for name in request.outputs), "out_nodes")
    available = outputs or [*map(name_of, graph.outputs)]
    typed = _once((name and _output(name, graph, available) for name in request.output_types), "output_type")
    images = _once((_image(each, inputs) for each in request.preprocessing), "insert_op_conf")
    halves = _once((_input(name, inputs, "input_fp16_nodes") for name in request.float16_inputs), "input_fp16_nodes")
    if both := [name for name in images if name in halves]:
        raise AtcError(
            Code.EXCLUSIVE_OPTIONS,
            f"--insert_op_conf makes {both[0]!r} uint8, and --input_fp16_nodes makes it float16. Keep one.",
        )
    model.meta[REQUEST] = replace(
        request,
        input_shapes={shaped[name]: axes for name, axes in request.input_shapes.items()},
        profiles=tuple({shaped[name]: shape for name, shape in each.items()} for each in request.profiles),
        outputs=outputs,
        output_types=dict(zip(typed, request.output_types.values(), strict=True)),
        float16_inputs=halves,
        preprocessing=tuple(replace(each, input=n) for each, n in zip(request.preprocessing, images, strict=True)),
    )


def tensors_of(graph: ir.Graph) -> dict[str, ir.Value]:
    values = *graph.inputs, *graph.initializers.values(), *(value for node in graph for value in node.outputs)
    return {value.name: value for value in values if value.name}


def _input(name: str, inputs: list[str], option: str) -> str:
    if found := _match(name, inputs):
        return found
    raise _unknown(option, name, "input", inputs)


def _image(preprocessing: Preprocessing, inputs: list[str]) -> str:
    if isinstance(preprocessing.input, str):
        return _input(preprocessing.input, inputs, "insert_op_conf")
    if preprocessing.input >= len(inputs):
        raise _unknown("insert_op_conf", f"related_input_rank: {preprocessing.input}", "input (counted from 0)", inputs)
    return inputs[preprocessing.input]


def _tensor(name: str, graph: ir.Graph, option: str) -> str:
    """`node:index` comes first, as in ATC; then a tensor's name; then a node that has one output; then `tensor:0`."""
    nodes, tensors = {node.name or "": node for node in reversed(graph)}, tensors_of(graph)
    written, _, index = name.rpartition(":")
    node = nodes.get(_match(written, nodes) or "") if index.isascii() and index.isdigit() else None
    places = {str(place): value.name for place, value in enumerate(node.outputs if node else ()) if value.name}
    if found := places.get(index) or _match(name, tensors):
        return found
    if not node and (node := nodes.get(_match(name, nodes) or "")) and len(node.outputs) == 1:
        return name_of(node.outputs[0])
    if node:
        known = [f"{node.name}:{place}" for place, value in enumerate(node.outputs) if value.name]
        raise _unknown(option, name, f"output of the node {node.name!r}", known)
    if index == "0" and (found := _match(written, tensors)):
        return found
    known = [*(f"{each.name}:0" for each in graph), *tensors]
    raise _unknown(option, name, "node or tensor of the main graph", known)


def _output(name: str, graph: ir.Graph, outputs: Collection[str]) -> str:
    if (tensor := _tensor(name, graph, "output_type")) not in outputs:
        raise _unknown("output_type", name, "output (--out_nodes chooses them)", outputs)
    return tensor


def _match(name: str, known: Collection[str]) -> str | None:
    """Spaces do not count, unless the name exists with exactly these."""
    if name in known:
        return name
    alike = [each for each in known if "".join(each.split()) == "".join(name.split())]
    return alike[0] if len(alike) == 1 else None


def _once(names: Iterable[str], option: str) -> tuple[str, ...]:
    found = tuple(names)
    if repeated := [name for place, name in enumerate(found) if name in found[:place]]:
        raise AtcError(Code.BAD_OPTION, f"--{option} names {repeated[0]!r} twice. Keep one.")
    return found


def _unknown(option: str, name: str, kind: str, known: Collection[str]) -> AtcError:
    names = list(dict.fromkeys(known))
    listed = ", ".join(map(repr, names)) or "none"
    if len(listed) > _LONGEST_LIST:
        nearest = difflib.get_close_matches(name, names, n=max(3, _LONGEST_LIST * len(names) // len(listed)), cutoff=0)
        listed = f"{len(names)} such names, of which the nearest are {', '.join(map(repr, nearest))}"
    return AtcError(Code.UNKNOWN_NAME, f"--{option} names {name!r}, which is no {kind}. The model has {listed}.")
