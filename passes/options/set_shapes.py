"""Gives the inputs the shapes that the options ask for, and the outputs those that follow. Needs: resolved names.

Leaves: the shape limits, and no recorded shape that an override has made wrong. The planner works from the real shapes,
so no bit depends on this pass.
"""

import onnx_ir as ir

from atc_det.logs import logger
from atc_det.passes.options.infer_shapes import Dimensions, Inference, element_count
from atc_det.passes.options.input_ranges import dimensions_of, fit_image, ranges_of
from atc_det.passes.options.request import DYNAMIC, IMAGES, REQUEST, SHAPE_LIMITS, Profile, Ranges, Request
from atc_det.passes.support.graphs import WEIGHT_INPUTS, name_of
from atc_det.passes.writing.emit import describe
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.shape_limits import ShapeLimits, spell_profile, spell_ranges


def set_shapes(model: ir.Model, level: int) -> None:
    request: Request = model.meta[REQUEST]
    inputs = {name_of(value): value for value in model.graph.inputs}
    ranges, profiles = dict(request.input_shapes), request.profiles
    for name, axes in ranges.items():
        declared = inputs[name]
        rank = len(axes if declared.shape is None else declared.shape)
        if not isinstance(declared.type, ir.TensorType) or rank != len(axes):
            raise AtcError(
                Code.BAD_OPTION,
                f"--input_shape gives {name!r} the shape {spell_ranges(axes)}, but the model takes "
                f"{describe(declared)}. Give a tensor as many dimensions as it has.",
            )
    images = model.meta[IMAGES] = [fit_image(each, inputs[str(each.input)], request) for each in request.preprocessing]
    for image in images:
        ranges[image.name], profiles = image.ranges, tuple(map(image.for_the_model, profiles))
    is_overridden = any(
        declared not in (DYNAMIC, given)
        for name, axes in ranges.items()
        for declared, given in zip(ranges_of(inputs[name]) or (), axes, strict=False)
    )
    for name, axes in ranges.items():
        inputs[name].shape = ir.Shape(dimensions_of(axes, describe(inputs[name]).shape))
    if is_overridden:
        _clear_recorded_shapes(model)
    _describe_outputs(model, profiles, is_overridden)
    model.meta[SHAPE_LIMITS] = limits_of(ranges, profiles)


def limits_of(ranges: Ranges, profiles: tuple[Profile, ...]) -> ShapeLimits:
    """A fixed size needs no limit, since the input declares it."""
    bounded = {name: axes for name, axes in ranges.items() if any(a != DYNAMIC and a[0] != a[1] for a in axes)}
    return ShapeLimits(bounded, profiles)


def _clear_recorded_shapes(model: ir.Model) -> None:
    roots = [model.graph, *(function.graph for function in model.functions.values())]
    for graph in (graph for root in roots for graph in (root, *root.subgraphs())):
        ranked = {*graph.outputs} if graph is model.graph else {*graph.inputs}  # ONNX Runtime's Loop needs these ranks.
        for value in (*(() if graph is model.graph else graph.inputs), *(v for node in graph for v in node.outputs)):
            value.shape = ir.Shape([None] * len(value.shape)) if value in ranked and value.shape is not None else None


def _describe_outputs(model: ir.Model, profiles: tuple[Profile, ...], is_overridden: bool) -> None:
    inputs = {name_of(value): describe(value).shape for value in model.graph.inputs}
    symbols = {size for shape in inputs.values() for size in shape or () if isinstance(size, str)}
    outputs = [value for value in model.graph.outputs if value.producer() and isinstance(value.type, ir.TensorType)]
    inference = Inference(model, inputs)
    if is_overridden or any(element_count(inference.shape(name_of(value))) is None for value in outputs):
        inference.propagate()
    _report_faults(inference, "these input shapes", is_overridden)
    for profile in profiles[:1] + profiles[1:][-1:] if is_overridden else ():
        trial = Inference(model, {**inputs, **profile})
        trial.propagate()
        _report_faults(trial, spell_profile(profile), is_overridden)
    by_row = _scales_by_row(model.graph)
    for value in outputs:
        shape = _merged(inference.shape(name_of(value)), describe(value).shape, symbols)
        value.shape = None if shape is None or value in by_row else ir.Shape(shape)


def _report_faults(inference: Inference, shapes: str, is_overridden: bool) -> None:
    """Inference can err, so shapes that the model itself allows get only a warning."""
    if inference.faults and is_overridden:
        raise AtcError(
            Code.BAD_OPTION,
            f"The model cannot run on {shapes}: they do not fit {inference.faults[0]}. "
            "Keep the sizes that it declares, or export it for the new ones.",
        )
    if inference.faults:
        logger.warning("Runs may fail, since %s do not seem to fit %s.", shapes, inference.faults[0])


def _merged(inferred: Dimensions | None, recorded: Dimensions | None, symbols: set[str]) -> Dimensions | None:
    """Drops the symbols that inference invents for unknown dimensions."""
    if recorded is None or (inferred is not None and len(inferred) != len(recorded)):
        recorded = inferred and [None] * len(inferred)
    if recorded is None:
        return None
    kept = [None if str(size).startswith("unk__") else size for size in recorded]
    return [
        new if isinstance(new, int) or new in symbols else old for new, old in zip(inferred or kept, kept, strict=True)
    ]


def _scales_by_row(graph: ir.Graph) -> set[ir.Value]:
    """The values whose shape `quantise_rows` has changed, which ONNX's inference gets wrong."""
    found = set[ir.Value]()
    for node in graph:
        if node.op_type == "DynamicQuantizeLinear" and "per" in node.attributes:
            found.update(node.outputs[1:])
        elif not found.isdisjoint(node.inputs) and (
            len(node.inputs) == 1 or (node.op_type == "Mul" and any(node.meta.get(WEIGHT_INPUTS, ())))
        ):
            found.update(node.outputs)
    return found
