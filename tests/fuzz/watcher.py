"""An out-of-bounds access seldom crashes, so each view that a kernel gets is checked against its buffer.

The check is a call on the tape, before the kernel's own. So it sees every shape that a plan serves and every iteration
of a loop, and it adds no guard that could stand in for a missing one.
"""

import ctypes
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from atc_det.runtime.execution import executor
from atc_det.runtime.kernels.interface import abi, cache
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.sizes import maximum, minimum, value_of
from atc_det.runtime.planning.tensor import Buffer, Tensor
from atc_det.runtime.segments import loop_tracing, tracing
from tests.fuzz.targets import Skipped


class StrayView(BaseException):
    """No handler of errors may catch this."""


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, abi.Windows):  # Its view covers padding that the kernel knows not to read.
        yield from _tensors(value[1:])
    elif isinstance(value, abi.Indices):  # Its view has only the first index of each slice, which may have none.
        yield value.data.view((*value.data.shape, value.depth), (*value.data.strides, 1))
    elif isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _tensors(part)


def _span(x: Tensor) -> tuple[int, int]:
    reaches = [(size - 1) * stride for size, stride in zip(x.shape, x.strides, strict=True)]
    first, last = (x.offset + sum(end(reach, 0) for reach in reaches) for end in (minimum, maximum))
    return first * x.dtype.itemsize, (last + 1) * x.dtype.itemsize


class _Watch:
    def __init__(self, most_steps: float, most_elements: float) -> None:
        self._steps_left, self._most_elements = most_steps, most_elements
        self._given: dict[Buffer, int] = {}  # Planning sees no size for the buffers that a run supplies.
        self._kernels: list[Any] = []
        self.entry = cache.ENTRY(self._check)
        self.verdict: BaseException | None = None

    def step(self) -> None:
        self._steps_left -= 1
        if self._steps_left < 0:
            self.verdict = self.verdict or Skipped()
        if self.verdict:
            raise self.verdict

    def given(self, x: Tensor, nbytes: int | None = None) -> Tensor:
        if x.buffer.array is None:
            self._given[x.buffer] = x.size * x.dtype.itemsize if nbytes is None else nbytes
        return x

    def words(self, kernel: Any, tasks: int, arguments: Any) -> list[int]:
        self._kernels.append(kernel)
        views = [(x.size, *_span(x), self._given.get(x.buffer, x.buffer.nbytes)) for x in _tensors(arguments)]
        return [len(self._kernels) - 1, tasks, len(views), *(word for view in views for word in view)]

    def _check(self, address: int, task: int, scratch: int) -> int:
        """An exception cannot cross the tape, so the verdict is kept and the call fails."""
        words = ctypes.cast(address, ctypes.POINTER(ctypes.c_int64))
        try:
            self.step()
            for place in range(3, 3 + 4 * words[2], 4) if words[1] else ():
                elements, first, end, nbytes = words[place : place + 4]
                if elements > self._most_elements:
                    raise Skipped
                if elements and (first < 0 or end > nbytes):
                    raise StrayView(f"{self._kernels[words[0]]} gets the bytes {first} to {end} of {nbytes}")
        except (Skipped, StrayView) as verdict:
            self.verdict = verdict
        return self.verdict is not None


@contextmanager
def watched_views(most_steps: float = math.inf, most_elements: float = math.inf) -> Iterator[None]:
    """A session that runs meanwhile must not run afterwards, since its plans call the watcher."""
    watch = _Watch(most_steps, most_elements)
    call, load, address, tensor = Plan.call, cache.load, cache.address, tracing.Symbols.tensor
    resized, run = loop_tracing._resized, executor._Host.run

    def checked_call(plan: Plan, kernel: Any, tasks: int, *arguments: Any, **keywords: Any) -> None:
        watch.step()
        words = watch.words(kernel, tasks, arguments)
        call(plan, watch.step, 1, *(map(value_of, words) if plan is plan.eager else words))
        call(plan, kernel, tasks, *arguments, **keywords)

    def checked_load(kernels: Any, threads: int = 1) -> None:
        load([each for each in kernels if each.function != watch.step], threads)

    def checked_address(kernel: Any, kinds: Any) -> int:
        return ctypes.cast(watch.entry, ctypes.c_void_p).value if kernel == watch.step else address(kernel, kinds)

    with (
        patch.object(Plan, "call", checked_call),
        patch.object(cache, "load", checked_load),
        patch.object(cache, "address", checked_address),
        patch.object(tracing.Symbols, "tensor", lambda *given: watch.given(tensor(*given))),
        patch.object(loop_tracing, "_resized", lambda old, new, room: watch.given(resized(old, new, room), room)),
        patch.object(executor._Host, "run", lambda *given: watch.step() or run(*given)),
    ):
        try:
            yield
        finally:
            if watch.verdict:
                raise watch.verdict
