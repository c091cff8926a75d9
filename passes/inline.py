"""Replaces calls of the model's own functions by their bodies. Leaves: no local function."""

from collections import Counter
from collections.abc import Callable

import onnx_ir as ir
from onnx_ir.passes import common

from atc_det.passes.check import check
from atc_det.passes.reading.load import invalid
from atc_det.passes.support.graphs import schema_of


def inline(model: ir.Model, level: int) -> None:
    if not model.functions:
        return
    for function in model.functions.values():
        _adopt_opsets(function, model.opset_imports)
        _copy_returned_inputs(function)
    try:
        common.InlinePass(_numbering())(model)
    except (ir.passes.PassError, ir.passes.InvariantError, ValueError) as error:
        raise invalid(str(error.__cause__ or error)) from error
    model.functions.clear()
    check(model, level)


def _numbering() -> Callable[[ir.Function], bool]:
    """Makes a body's names unique before each call is inlined. The inliner's own search for free names is quadratic."""
    written, counts = dict[ir.Node | ir.Value, str](), Counter[tuple[type, str]]()

    def number(function: ir.Function) -> bool:
        for node in function.all_nodes():
            for named in list[ir.Node | ir.Value]((node, *node.outputs)):
                name = written.setdefault(named, named.name or ("node" if named is node else "val"))
                counts[key := (type(named), name)] += 1
                named.name = name if counts[key] == 1 else f"{name}_{counts[key]}"
        return True

    return number


def _copy_returned_inputs(function: ir.Function) -> None:
    """Inlining gives a result the name that it has in the caller, which would rename the argument too."""
    for index, value in enumerate(function.outputs):
        if value.is_graph_input():
            function.append(copy := ir.node("Identity", [value]))
            function.outputs[index] = copy.outputs[0]


def _adopt_opsets(function: ir.Function, opsets: dict[str, int]) -> None:
    """A function may import another opset than the model, if each of its operators is the same in both."""
    for domain in function.opset_imports.keys() & opsets.keys():
        pairs = ((schema_of(n, function.opset_imports), schema_of(n, opsets)) for n in function.all_nodes())
        if all((own and own.since_version) == (models and models.since_version) for own, models in pairs):
            function.opset_imports[domain] = opsets[domain]
