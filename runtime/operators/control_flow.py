"""If, Loop, Scan and SequenceMap. An If whose branches are one segment each is planned in place and never gets here."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from atc_det.runtime.errors import require
from atc_det.runtime.ir.element_types import EVERYTHING
from atc_det.runtime.ir.graph import DOMAIN, Graph, ValueInfo
from atc_det.runtime.operators.registry import Host, Ints, operator
from atc_det.runtime.planning.tensor import Array, wrap_axis


def scalar(array: Array, name: str) -> Any:
    require(np.size(array) == 1, f"{name} has {np.size(array)} elements, not 1")
    return np.asarray(array).item()


def whole(array: Array, name: str) -> int:
    require(array.dtype.kind in "iu", f"{name} is no integer")
    return int(scalar(array, name))


def _stacked(items: Sequence[Array], declared: ValueInfo) -> Array:
    if not items:
        shape = [0, *(size if isinstance(size, int) else 0 for size in declared.shape or ())]
        return np.empty(shape, declared.dtype or object)
    require(len({item.shape for item in items}) == 1, f"the shape of {declared.name!r} changes between iterations")
    require(len({item.dtype for item in items}) == 1, f"the type of {declared.name!r} changes between iterations")
    return np.stack(items)


@operator("If", EVERYTHING)
def branch(host: Host, condition: Array, *, then_branch: Graph, else_branch: Graph, outputs: int) -> list[Any]:
    return host.run(then_branch if scalar(condition, "the condition") else else_branch, [])


@operator("Loop", EVERYTHING)
def loop(
    host: Host, limit: Array | None = None, condition: Array | None = None, *initial: Any, body: Graph, outputs: int
) -> list[Any]:
    """As in ONNX Runtime, the body's condition ends the loop even if the node has none."""
    last = None if limit is None else whole(limit, "the trip count")
    (_, *carried), stacks = host.repeat(body, [np.array(True) if condition is None else condition, *initial], [], last)
    return [*carried, *(stacks or (_stacked([], declared) for declared in body.outputs[1 + len(initial) :]))]


@operator("Scan", EVERYTHING)
def scan(
    host: Host,
    *inputs: Array,
    body: Graph,
    num_scan_inputs: int,
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
    outputs: int,
) -> list[Array]:
    def nth(values: Sequence[int], index: int) -> int:
        return values[index] if index < len(values) else 0

    states = len(inputs) - num_scan_inputs
    carried, series = list(inputs[:states]), []
    for index, x in enumerate(inputs[states:]):
        steps = np.moveaxis(x, wrap_axis(nth(scan_input_axes, index), x.ndim), 0)
        series.append(steps[::-1] if nth(scan_input_directions, index) else steps)
    require(len({len(steps) for steps in series}) == 1, "the scanned inputs differ in length")
    carried, stacks = host.repeat(body, carried, series, len(series[0]))
    for index, declared in enumerate(body.outputs[states:]):
        stack, direction = (
            stacks[index] if stacks else _stacked([], declared),
            -1 if nth(scan_output_directions, index) else 1,
        )
        carried.append(np.moveaxis(stack[::direction], 0, wrap_axis(nth(scan_output_axes, index), stack.ndim)))
    return carried


@operator(
    "BatchedScan",
    EVERYTHING,
    recipe="its body scanned over each sample in turn",
    domain=DOMAIN,
    variant_of=("Scan", lambda attributes, types, version: version < 9),
)
def batched_scan(
    host: Host,
    lengths: Array | None,
    *inputs: Array,
    body: Graph,
    num_scan_inputs: int,
    directions: Ints = (),
    outputs: int,
) -> list[Array]:
    """Scan as opset 8 had it: axis 0 is a batch, and outputs past a sample's length are zeros."""
    states, shape = len(inputs) - num_scan_inputs, inputs[-1].shape
    require(all(x.ndim > 1 for x in inputs[states:]), "a scanned input has no axis of time")
    require(all(x.shape[:1] == shape[:1] for x in inputs), "the inputs differ in their batch size")
    counts = np.full(shape[0], shape[1]) if lengths is None else lengths
    require(counts.dtype.kind in "iu", "the lengths are no integers")
    require(counts.shape == shape[:1] and ((counts > 0) & (counts <= shape[1])).all(), "a length is out of range")
    samples = []
    for row, count in enumerate(counts):
        own = [x[row, ...] if index < states else x[row, :count] for index, x in enumerate(inputs)]
        results = scan(
            host, *own, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions, outputs=outputs
        )
        padded = (np.concatenate([x, np.zeros((shape[1] - count, *x.shape[1:]), x.dtype)]) for x in results[states:])
        samples.append([*results[:states], *padded])
    return [_stacked([sample[index] for sample in samples], declared) for index, declared in enumerate(body.outputs)]


@operator("SequenceMap", EVERYTHING)
def map_sequence(host: Host, first: list[Array], *others: Any, body: Graph, outputs: int) -> list[list[Array]]:
    require(all(len(x) == len(first) for x in others if isinstance(x, list)), "the sequences differ in length")
    history = [
        host.run(body, [x[iteration] if isinstance(x, list) else x for x in (first, *others)], iteration)
        for iteration in range(len(first))
    ]
    return [[step[index] for step in history] for index in range(outputs)]
