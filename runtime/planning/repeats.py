"""Looks through a copy that only repeats its source, as exporters make of the keys that several heads share.

Such a copy is lazy, and never made if its readers can do with the source.
"""

from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.sizes import is_one, same
from atc_det.runtime.planning.tensor import Tensor, dense_strides, merge_axes


def repeats_itself(x: Tensor) -> bool:
    return any(not stride and size and not is_one(size) for size, stride in zip(x.shape, x.strides, strict=True))


def distinct(x: Tensor) -> Tensor:
    """With the axes along which it repeats cut to one element."""
    return x.view([size if stride else 1 for size, stride in zip(x.shape, x.strides, strict=True)], x.strides)


def source_of(plan: Plan, x: Tensor) -> Tensor | None:
    """What a lazy copy would be made from, if `x` is the whole of that copy, in any shape and order of axes."""
    source = plan.lazy_source(x.buffer)
    if source is None or x.offset or x.dtype != source.dtype:
        return None
    once = distinct(x)
    return source if same(once.size, source.size) and once.pick(once.order).is_dense else None


def read_in_place(plan: Plan, x: Tensor) -> Tensor:
    """The matrices of `x`, in the same order, as a view of the source where one exists. It may have more batch axes."""
    source = source_of(plan, x)
    if source is None:
        return x
    runs = merge_axes(source.shape, dense_strides(source.shape), source.strides)
    axes = [_pieces(size, stride, runs) for size, stride in zip(x.shape, x.strides, strict=True)]
    if not all(axes) or len(axes[-1]) + len(axes[-2]) > 2:
        return x
    sizes, strides = zip(*(piece for pieces in axes for piece in pieces), strict=True)
    return source.view(sizes, strides)


def _pieces(size: int, stride: int, runs: list[list[int]]) -> list[tuple[int, int]]:
    """An axis of the copy as sizes and strides in the source; nothing if it cuts across the source's runs."""
    if is_one(size) or not stride:
        return [(size, 0)]
    pieces = []
    for count, step, source_step in runs:
        low, high = max(step, stride), min(step * count, stride * size)
        if low < high:
            if low % step or low % stride or high % low or step * count % high:
                return []
            pieces.append((high // low, low // step * source_step))
    return pieces
