"""Gaussian elimination with partial pivoting, in place."""

from atc_det.runtime.kernels.interface.abi import LANES, Pointer
from atc_det.runtime.kernels.native.jit import compiled
from atc_det.runtime.kernels.native.memory import load, store


@compiled
def eliminate(task: int, scratch: Pointer, out: Pointer, matrices: Pointer, size: int) -> int:
    matrix, result = matrices + task * size * size, 1.0
    for step in range(size):
        pivot = step
        for row in range(step + 1, size):
            if abs(matrix[row * size + step]) > abs(matrix[pivot * size + step]):
                pivot = row
        leader, chosen = matrix + step * size, matrix + pivot * size
        for column in range(step, size):
            leader[column], chosen[column] = chosen[column], leader[column]
        result *= leader[step] if pivot == step else -leader[step]
        if leader[step] == 0:
            break
        for row in range(step + 1, size):
            target = matrix + row * size
            factor = target[step] / leader[step]
            for at in range(step + 1, size, LANES):
                store(target + at, load(target + at, size - at) - load(leader + at, size - at) * factor, size - at)
    out[task] = result + 0.0
    return 0
