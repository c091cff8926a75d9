"""Works out along which axis each input and output holds its samples."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.ir.graph import ValueInfo
from atc_det.runtime.session import InferenceSession

# None: the value has no batch axis.
Axes: TypeAlias = dict[str, int | None]
Shapes: TypeAlias = Mapping[str, tuple[int, ...]]
Overrides: TypeAlias = Mapping[str, int | None] | None

# The key of an override that names no value, and so stands for every input.
EVERY_INPUT = ""
# Dimension names that exporters generate. Two different ones may still be the same dimension.
_GENERATED_NAME = re.compile(r"unk_|dynamic_?(axes|dim)|_dim_?\d|^[su]\d+$", re.IGNORECASE)


def parse_batch_axes(text: str | None) -> Axes:
    """Reads `--batch_axis`: "1" for every input, or "name:1;other:none"."""
    axes: Axes = {}
    for entry in filter(None, map(str.strip, (text or "").split(";"))):
        name, _, axis = (part.strip() for part in entry.rpartition(":"))
        if name in axes or not re.fullmatch(r"[0-9]{1,2}|none", axis.lower()):
            raise AtcError(
                Code.BAD_OPTION,
                f"--batch_axis cannot be {text!r}. Write one axis, as in 1, or each name once, as in 'x:1;scale:none'.",
            )
        axes[name] = None if axis.lower() == "none" else int(axis)
    return axes


def is_named(size: int | str | None) -> bool:
    """Whether the model's author named this dimension."""
    return isinstance(size, str) and not _GENERATED_NAME.search(size)


def input_axes(session: InferenceSession, overrides: Overrides = None) -> Axes:
    inputs, overrides = session.get_inputs(), overrides or {}
    values = {value.name: value for value in (*session.get_outputs(), *inputs)}
    for name, axis in overrides.items():
        if name != EVERY_INPUT and name not in values:
            raise AtcError(Code.UNKNOWN_NAME, f"--batch_axis names {name!r}. Choose from {list(values)}.")
        for candidates in [[values[name]] if name else inputs] if axis is not None else []:
            if not any(_has_axis(value, axis) for value in candidates):
                which = f"{name!r} is {values[name]}" if name else "no input has it"
                raise AtcError(Code.BAD_OPTION, f"--batch_axis names axis {axis}, but {which}. Choose a lower one.")
    axes = declared_axes(inputs)
    if EVERY_INPUT in overrides:
        axis = overrides[EVERY_INPUT]
        axes = {value.name: axis if _has_axis(value, axis) else None for value in inputs}
    return {name: overrides.get(name, axis) for name, axis in axes.items()}


def _has_axis(value: ValueInfo, axis: int | None) -> bool:
    is_tensor = value.value_type.when_present.kind == "tensor"
    return axis is not None and is_tensor and (value.shape is None or 0 <= axis < len(value.shape))


def declared_axes(inputs: Sequence[ValueInfo]) -> Axes:
    """The dimension that is named like a batch, or else axis 0 where the inputs can agree on its size."""
    shapes: dict[str, list[int | str | None]] = {v.name: v.shape or [None] for v in inputs if _has_axis(v, 0)}
    axes: Axes = dict.fromkeys(value.name for value in inputs)
    if shapes:
        batch = _batch_dimension(list(shapes.values()))
        inner = {size for shape in shapes.values() for size in shape[1:] if isinstance(size, str)}
        axes.update({name: _axis_of(batch, shape, inner) for name, shape in shapes.items()})
    return axes


def _batch_dimension(shapes: Sequence[list[int | str | None]]) -> int | str | None:
    worded = [size for shape in shapes for size in shape if "batch" in str(size).lower()]
    lettered = [size for shape in shapes for size in shape[:-1] if size in ("B", "N", "bs")]
    widest = max(shapes, key=lambda shape: len(shape) > 1)
    inner = {size for shape in shapes for size in shape[1:] if size is not None}
    leading = [shape[0] for shape in shapes if not isinstance(shape[0], int) and shape[0] not in inner]
    return [*sorted(worded, key=lambda size: len(str(size))), *lettered, *leading, widest[0]][0]


def _axis_of(batch: int | str | None, shape: list[int | str | None], inner: set[str]) -> int | None:
    if isinstance(batch, int):
        return 0 if shape[0] == batch else None
    if batch is not None and batch in shape:
        return shape.index(batch)
    if isinstance(shape[0], int):  # A recurrent state is [layers, batch, width].
        is_state = len(shape) == 3 and isinstance(shape[2], int) and not isinstance(shape[1], int)
        return 1 if is_state and not is_named(shape[1]) else None
    is_other = is_named(batch) and is_named(shape[0]) and "batch" not in str(shape[0]).lower()
    return None if is_other or shape[0] in inner else 0


def fits(session: InferenceSession, feeds: Mapping[str, Any]) -> bool:
    """Whether the artifact takes feeds of these shapes."""
    return _takes(session, shapes_of(feeds))


def shapes_of(feeds: Mapping[str, Any]) -> Shapes:
    return {name: feed.shape for name, feed in feeds.items() if isinstance(feed, np.ndarray)}


def _takes(session: InferenceSession, shapes: Shapes) -> bool:
    declared = ((v.shape, shapes[v.name]) for v in session.get_inputs() if v.name in shapes and v.shape is not None)
    return session.shape_limits.allows(shapes) and all(
        len(wanted) == len(shape) and all(a == b for a, b in zip(wanted, shape, strict=True) if isinstance(a, int))
        for wanted, shape in declared
    )


def without_axis(shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return shape[:axis] + shape[axis + 1 :]


def take_rows(feeds: Mapping[str, Any], axes: Axes, rows: Sequence[int]) -> dict[str, Any]:
    return {name: x if (axis := axes.get(name)) is None else np.take(x, rows, axis) for name, x in feeds.items()}


def count_rows(feeds: Mapping[str, Any], axes: Axes) -> int | None:
    """None if no feed has a batch axis."""
    shapes = ((np.shape(feeds[name]), axis) for name, axis in axes.items() if axis is not None and name in feeds)
    return next((shape[axis] for shape, axis in shapes if axis < len(shape)), None)


def accepted_sizes(session: InferenceSession, shapes: Shapes, axes: Axes, wanted: Iterable[int]) -> list[int]:
    """The batch sizes at which such feeds fit: of those wanted, and of the sizes that the artifact itself names."""
    limits = session.shape_limits
    named = [
        *wanted,
        *(size for value in session.get_inputs() for size in value.shape or ()),
        *(size for profile in limits.profiles for shape in profile.values() for size in shape),
        *(end for ranges in limits.ranges.values() for ends in ranges for end in ends),
    ]
    sizes = sorted({size for size in named if isinstance(size, int) and size > 0})
    return [size for size in sizes if _takes(session, with_batch_size(shapes, axes, size))]


def with_batch_size(shapes: Shapes, axes: Axes, size: int) -> Shapes:
    return {name: tuple(size if i == axes.get(name) else own for i, own in enumerate(x)) for name, x in shapes.items()}
