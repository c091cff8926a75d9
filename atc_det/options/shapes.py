"""The grammars of shapes, ranges and the `dynamic_*` lists. Each takes ATC's string or Python's own values."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from pydantic import ValidationInfo

from atc_det.options.lists import entries, unbracketed, unquoted
from atc_det.passes.options.request import DYNAMIC, Profile, Ranges
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.shape_limits import Range, spell_ranges

Groups: TypeAlias = tuple[tuple[int, ...], ...]

_SIZE = "[0-9]{1,18}"
_DIMENSION = re.compile(rf"-\s*1|(?P<low>{_SIZE})(?P<range>\s*~\s*((?P<high>{_SIZE})|-\s*1))?")
_EXAMPLES = {
    "input_shape": "a:1,3,224,224;b:-1,1~8",
    "input_shape_range": "a:[1~8,3,-1];b:[1]",
    "dynamic_batch_size": "1,2,4",
    "dynamic_image_size": "416,416;832,832",
    "dynamic_dims": "1,64;4,128",
}


def _syntax_error(option: str, problem: str) -> AtcError:
    return AtcError(Code.BAD_SHAPE, f'In --{option}, {problem[:300]}. Write it as in "{_EXAMPLES[option]}".')


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _items(value: Any) -> list[Any]:
    if _is_list(value):
        return list(value)
    text = unbracketed(unquoted(str(value)))
    return text.split(",") if text else []


def parse_shapes(value: Any, info: ValidationInfo) -> Ranges:
    option, shapes = str(info.field_name), Ranges()
    for written, shape in value.items() if isinstance(value, Mapping) else _named(option, value):
        name = unquoted(str(written)).strip()
        if name in shapes:
            raise _syntax_error(option, f"{name!r} has two shapes")
        shapes[name] = tuple(_dimension(option, name, size) for size in _items(shape))
    if not shapes:
        raise _syntax_error(option, "there is no shape")
    return shapes


def _named(option: str, value: Any) -> Iterable[tuple[str, str]]:
    for entry in entries(value):
        name, _, shape = entry.rpartition(":")
        if not name.strip():
            raise _syntax_error(option, f"{entry!r} is not a name, a colon and a shape")
        yield name, shape


def _dimension(option: str, name: str, size: Any) -> Range:
    parts = size if isinstance(size, list | tuple) else [size]
    text = "~".join("-1" if part is None else str(part) for part in parts).strip()
    if not (match := _DIMENSION.fullmatch(text)):
        raise _syntax_error(option, f"the dimension {text!r} of {name!r} is not a size, -1 or a range")
    if match["low"] is None:
        return DYNAMIC
    low, high = int(match["low"]), match["high"] if match["range"] else match["low"]
    if high is not None and int(high) < low:
        raise _syntax_error(option, f"the range {text!r} of {name!r} ends below its start")
    return low, None if high is None else int(high)


def format_shapes(shapes: Ranges) -> str:
    return ";".join(f"{name}:{spell_ranges(axes)[1:-1].replace(' ', '')}" for name, axes in shapes.items())


def parse_groups(value: Any, info: ValidationInfo) -> Groups:
    """One group of sizes for each profile."""
    option = str(info.field_name)
    if _is_list(value):
        rows = list(value)
        rows = [rows] if not any(_is_list(row) or isinstance(row, str) for row in rows) else rows
    else:
        rows = [row.strip().rstrip(",") for row in entries(str(value))]
    groups = [tuple(_size(option, size) for size in _items(row)) for row in rows]
    if option == "dynamic_batch_size":
        groups = [(size,) for group in groups for size in group]
    if not groups:
        raise _syntax_error(option, "there is no size")
    if option == "dynamic_image_size" and any(len(group) != 2 for group in groups):
        raise _syntax_error(option, "each group must be a height and a width")
    return tuple(dict.fromkeys(groups))


def _size(option: str, size: Any) -> int:
    text, lowest = str(size).strip(), int(option != "dynamic_dims")  # An empty KV cache has a length of 0.
    if not re.fullmatch(_SIZE, text) or int(text) < lowest:
        raise _syntax_error(option, f"{text!r} is not a whole number from {lowest} up")
    return int(text)


def format_groups(groups: Groups, separator: str = ";") -> str:
    return separator.join(",".join(map(str, group)) for group in groups)


def profiles_of(shapes: Ranges, option: str, groups: Groups) -> tuple[Profile, ...]:
    """`dynamic_dims` counts the -1s through all the inputs. The other two give each input the same values."""
    if any(low != high and (low, high) != DYNAMIC for axes in shapes.values() for low, high in axes):
        raise AtcError(Code.EXCLUSIVE_OPTIONS, f"--{option} excludes a range in --input_shape. Write -1 in its place.")
    varying = {name: axes for name, axes in shapes.items() if DYNAMIC in axes}
    if not varying:
        raise AtcError(
            Code.BAD_OPTION, f"--{option} gives values to the -1s of --input_shape, which has none. Add them."
        )
    counts = {repr(name): axes.count(DYNAMIC) for name, axes in varying.items()}
    is_shared = option != "dynamic_dims"
    for group in groups:
        for where, count in counts.items() if is_shared else [("all", sum(counts.values()))]:
            if count != len(group):
                raise AtcError(
                    Code.BAD_OPTION,
                    f"--input_shape leaves {count} open in {where}, but --{option} gives {len(group)} in "
                    f"{format_groups((group,))!r}. Give one value for each -1{', with --dynamic_dims' * is_shared}.",
                )
    return tuple(_substituted(varying, group * len(varying) if is_shared else group) for group in groups)


def _substituted(shapes: Ranges, sizes: Sequence[int]) -> Profile:
    left = iter(sizes)
    return {name: tuple(next(left) if axis == DYNAMIC else axis[0] for axis in axes) for name, axes in shapes.items()}
