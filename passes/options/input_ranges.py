"""The sizes that an input may have, and those of the image that preprocessing feeds to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import onnx_ir as ir

from atc_det.passes.options.infer_shapes import Dimensions
from atc_det.passes.options.request import DYNAMIC, Preprocessing, Profile, Request
from atc_det.passes.support.graphs import name_of
from atc_det.passes.writing.emit import describe
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.shape_limits import Range, spell_ranges

TO_NCHW, TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)
_RGB = 3, 3
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Image:
    """`ranges` is what the model takes, in its own layout, and `fed` what the artifact takes, in NHWC."""

    name: str
    steps: Preprocessing
    is_channels_last: bool
    is_given_as_fed: bool
    ranges: tuple[Range, ...]
    fed: tuple[Range, ...]

    def for_the_model(self, profile: Profile) -> Profile:
        """From the layout that `input_shape` used."""
        return self._permuted(profile, TO_NCHW) if self.is_given_as_fed else profile

    def for_feeds(self, profile: Profile) -> Profile:
        profile = profile if self.is_channels_last else self._permuted(profile, TO_NHWC)
        if self.name not in profile:
            return profile
        pairs = zip(self.fed, profile[self.name], strict=True)
        return profile | {self.name: tuple(low if low == high else size for (low, high), size in pairs)}

    def _permuted(self, profile: Profile, order: Sequence[int]) -> Profile:
        return {name: permuted(shape, order) if name == self.name else shape for name, shape in profile.items()}


def permuted(items: Sequence[_Item], order: Sequence[int]) -> tuple[_Item, ...]:
    return tuple(items[axis] for axis in order)


def ranges_of(value: ir.Value) -> tuple[Range, ...] | None:
    shape = describe(value).shape
    return None if shape is None else tuple((size, size) if isinstance(size, int) else DYNAMIC for size in shape)


def dimensions_of(axes: Sequence[Range], declared: Dimensions | None) -> Dimensions:
    """A dynamic dimension keeps the name that the model gave it."""
    names = [size if isinstance(size, str) else None for size in declared or [None] * len(axes)]
    return [low if low == high else name for (low, high), name in zip(axes, names, strict=True)]


def fit_image(steps: Preprocessing, value: ir.Value, request: Request) -> Image:
    name, declared = name_of(value), ranges_of(value) or (DYNAMIC,) * 4
    given = request.input_shapes.get(name, declared)

    def refuse(problem: str) -> AtcError:
        return AtcError(Code.BAD_OPTION, f"--insert_op_conf does not fit the input {name!r}: {problem}.")

    if len(given) != 4 or not (isinstance(value.type, ir.TensorType) and value.type.dtype.is_floating_point()):
        raise refuse(f"it is {describe(value)}, not a batch of float images. Check related_input_rank")
    hints = (axes[3] == _RGB for axes in (declared, given) if (axes[1] == _RGB) != (axes[3] == _RGB))
    is_channels_last = next(hints, request.is_channels_last)
    is_given_as_fed = not is_channels_last and given[3] == _RGB and given[1] != _RGB
    batch, *sizes, channels = given if is_channels_last or is_given_as_fed else permuted(given, TO_NHWC)
    if channels not in (_RGB, DYNAMIC):
        raise refuse(f"RGB888_U8 has 3 channels, and the input's shape is {spell_ranges(given)}")
    fed = list(sizes)
    for axis, (letter, (low, high)) in enumerate(zip("hw", sizes, strict=True)):
        source = steps.source_size[axis]
        setting = f"crop_size_{letter}" if steps.crop_size else f"src_image_size_{letter}"
        size = (steps.crop_size or steps.source_size)[axis]
        if (size or steps.crop_size) and low != high and name in (request.profiles or [{}])[0]:
            raise AtcError(
                Code.EXCLUSIVE_OPTIONS,
                f"The --insert_op_conf file fixes the size of {name!r}, which a --dynamic option varies. "
                "Switch crop off, and set src_image_size_h and src_image_size_w to 0.",
            )
        if size and not low <= size <= (size if high is None else high):
            raise refuse(f"{setting} is {size}, and the input's shape is {spell_ranges(given)}. Make them agree")
        if size:
            sizes[axis] = fed[axis] = low, high = size, size
        if steps.crop_start:
            end = steps.crop_start[axis] + low
            if low != high:
                raise refuse(f"neither {setting} nor --input_shape gives the size of the crop. Give one")
            if source and source < end:
                raise refuse(f"the crop ends at {end}, past src_image_size_{letter}: {source}. Move it or shrink it")
            fed[axis] = (source, source) if source else (end, None)
    own = batch, *sizes, _RGB
    ranges = own if is_channels_last else permuted(own, TO_NCHW)
    return Image(name, steps, is_channels_last, is_given_as_fed, ranges, (batch, *fed, _RGB))
