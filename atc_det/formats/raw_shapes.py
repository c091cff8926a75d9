"""The shape of a .bin file, which holds nothing but elements."""

import math
from collections.abc import Mapping, Sequence

from atc_det.formats.stored_arrays import Shape, bad_file
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.ir.graph import ValueInfo

_ANY = -1


def parse_shapes(text: str | None) -> dict[str, Shape]:
    """As the compiler's option of the same name, but with no ranges."""
    if not str(text or "").strip():
        return {}
    from pydantic import BaseModel  # These take longer to import than many models take to run.

    from atc_det.options.declaration import Shapes
    from atc_det.passes.options import request

    class Option(BaseModel):
        input_shape: Shapes

    shapes = Option.model_validate({"input_shape": str(text)}).input_shape
    for name, axes in shapes.items():
        if [axis for axis in axes if axis[0] != axis[1]] not in ([], [request.DYNAMIC]):
            problem = f"--input_shape leaves the shape of {name!r} unsettled"
            raise AtcError(Code.BAD_SHAPE, f"{problem}. Write a:1,3,224,224;b:-1,8, with one -1 at most.")
    return {name: tuple(_ANY if high is None else high for _, high in axes) for name, axes in shapes.items()}


def raw_shape(
    label: str, size: int, itemsize: int, value: ValueInfo, given: Mapping[str, Shape], batch_axis: int | None
) -> Shape:
    """Along `batch_axis`, if there is one, the file may hold another number of rows than the model fixes."""
    if value.name in given:
        patterns: list[Sequence[int]] = [given[value.name]]
    elif value.shape is None:
        patterns = [[_ANY, _ANY]]
    else:
        patterns = [declared := [size if isinstance(size, int) else _ANY for size in value.shape]]
        if batch_axis is not None and _ANY not in declared:
            patterns.append([*declared[:batch_axis], _ANY, *declared[batch_axis + 1 :]])
    if patterns[0].count(_ANY) > 1:
        raise bad_file(
            label,
            f"holds raw elements, and their number does not settle the shape of {value.name!r}, which is {value}. "
            f'Save it as .npy; or, for `run`, add --input_shape="{value.name}:SIZE,SIZE,...".',
        )
    for pattern in patterns:
        unit = math.prod(length for length in pattern if length != _ANY) * itemsize
        if size == unit or (_ANY in pattern and unit and size % unit == 0):
            return tuple((size // unit if unit else 0) if length == _ANY else length for length in pattern)
    wanted = f"{value}, here {list(given[value.name])}," if value.name in given else f"{value},"
    raise bad_file(
        label,
        f"has {size} bytes, but {value.name!r} is {wanted} which takes {'a multiple of ' * (_ANY in pattern)}{unit}. "
        "Check the type and the shape that it was saved with.",
    )
