"""The layout in which products read their weights, the same for all processors."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

PANEL_WIDTH = 16


@dataclass(frozen=True)
class Panels:
    """[group, panel, k, 16]: a tensor's axes in the order `axes`, the first being the output columns and the rest k.

    Each group's last panel is filled with zeros.
    """

    axes: tuple[int, ...]
    groups: int = 1

    def fits(self, shape: tuple[int, ...]) -> bool:
        is_permutation = len(shape) >= 2 and sorted(self.axes) == list(range(len(shape)))
        return is_permutation and self.groups > 0 and shape[self.axes[0]] % self.groups == 0

    def packed_shape(self, shape: tuple[int, ...]) -> tuple[int, int, int, int]:
        columns, depth = shape[self.axes[0]] // self.groups, math.prod(shape[axis] for axis in self.axes[1:])
        return self.groups, -(-columns // PANEL_WIDTH), depth, PANEL_WIDTH

    def pack(self, array: NDArray[Any]) -> NDArray[Any]:
        packed = np.zeros(self.packed_shape(array.shape), array.dtype)
        columns = array.transpose(self.axes).reshape(self.groups, -1, packed.shape[2])
        for panel in range(packed.shape[1]):
            part = columns[:, panel * PANEL_WIDTH : (panel + 1) * PANEL_WIDTH]
            packed[:, panel, :, : part.shape[1]] = part.transpose(0, 2, 1)
        return packed

    def unpack(self, packed: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        columns = packed.transpose(0, 1, 3, 2).reshape(self.groups, -1, packed.shape[2])
        permuted = columns[:, : shape[self.axes[0]] // self.groups].reshape([shape[axis] for axis in self.axes])
        return np.ascontiguousarray(permuted.transpose(np.argsort(self.axes)))


@dataclass(frozen=True)
class PackedWeight:
    """A float32 weight of the logical `shape`, stored as panels."""

    shape: tuple[int, ...]
    layout: Panels
    panels: NDArray[Any]

    def unpacked(self) -> NDArray[Any]:
        return self.layout.unpack(self.panels, self.shape)
