"""The shape of a .bin file, which holds nothing but elements."""

import math
from collections.abc import Mapping, Sequence

from atc_det.data.stored_arrays import Shape, bad_file
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.graph import ValueInfo

OPEN = -1


def parse_shapes(text: str | None) -> dict[str, Shape]:
    """`a:1,3,-1;b:4`, as the compiler's option of the same name spells sizes."""
    shapes = {}
    for entry in filter(str.strip, (text or "").split(";")):
        name, colon, sizes = entry.rpartition(":")
        words = [word.strip() for word in sizes.strip(" []").split(",") if sizes.strip(" []")]
        if not colon or words.count(str(OPEN)) > 1 or not all(word.isdecimal() or word == str(OPEN) for word in words):
            raise AtcError(
                Code.BAD_SHAPE, f"--input_shape cannot hold {entry!r}. Write a:1,3,224,224;b:-1,8, with one -1 at most."
            )
        shapes[name.strip()] = tuple(map(int, words))
    return shapes


def raw_shape(
    label: str, size: int, itemsize: int, value: ValueInfo, given: Mapping[str, Shape], batch_axis: int | None
) -> Shape:
    """Along `batch_axis`, if there is one, the file may hold another number of rows than the model fixes."""
    if value.name in given:
        patterns: list[Sequence[int]] = [given[value.name]]
    elif value.shape is None:
        patterns = [[OPEN, OPEN]]
    else:
        patterns = [declared := [size if isinstance(size, int) else OPEN for size in value.shape]]
        if batch_axis is not None and OPEN not in declared:
            patterns.append([*declared[:batch_axis], OPEN, *declared[batch_axis + 1 :]])
    if patterns[0].count(OPEN) > 1:
        raise bad_file(
            label,
            f"holds raw elements, and their number does not settle the shape of {value.name!r}, which is {value}. "
            f'Add --input_shape="{value.name}:SIZE,SIZE,...", or save it as .npy.',
        )
    for pattern in patterns:
        unit = math.prod(length for length in pattern if length != OPEN) * itemsize
        if size == unit or (OPEN in pattern and unit and size % unit == 0):
            return tuple((size // unit if unit else 0) if length == OPEN else length for length in pattern)
    wanted = f"{value}, here {list(given[value.name])}," if value.name in given else f"{value},"
    raise bad_file(
        label,
        f"has {size} bytes, but {value.name!r} is {wanted} which takes {'a multiple of ' * (OPEN in pattern)}{unit}. "
        "Check the type and the shape that it was saved with.",
    )
