"""What the two Fourier transforms share: reading frames, writing spectra, and a table's sines and cosines."""

from atc_det.runtime.kernels.interface.abi import LANES, Frames, Pointer, Spectra
from atc_det.runtime.kernels.maths.float64 import cos, sin
from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.memory import load, store
from atc_det.runtime.kernels.stride_tables import offset_at


@compiled
def read_part(target: Pointer, step: int, frames: Frames, frame: int, part: int) -> None:
    """A frame's real or imaginary parts, `step` apart. They meet the window in their own type, before they widen."""
    source = frames.data + (offset_at(frames.strides, frame) + part * frames.part_stride)
    for point in range(frames.points):
        target[point * step] = source[point * frames.point_stride] * frames.window[point * frames.window_stride]


@inlined
def write(spectrum: Pointer, spectra: Spectra, bin_number: int, part: int, value: float) -> None:
    """`spectrum` is where the frame's results begin. Adding +0 removes the sign of a zero."""
    spectrum[bin_number * spectra.bin_stride + part] = (value + 0.0) / spectra.divisor


@compiled
def fill_cosines_and_sines(cosines: Pointer, sines: Pointer, count: int) -> None:
    """`sines` holds the angles at first."""
    for at in range(0, count, LANES):
        angles = load(sines + at, count - at)
        store(cosines + at, cos(angles), count - at)
        store(sines + at, sin(angles), count - at)
