"""Where the windows of a convolution or a pool lie, by the ONNX specification."""

import itertools
import math


class Windows:
    def __init__(self, sizes, kernel_shape, strides=None, dilations=None, pads=None, auto_pad="NOTSET", ceil_mode=0):
        rank = len(sizes)
        self.sizes, self.shape, self._padded, self._taps = sizes, [], [], []
        for axis, (size, kernel) in enumerate(zip(sizes, kernel_shape, strict=True)):
            stride = strides[axis] if strides else 1
            dilation = dilations[axis] if dilations else 1
            span = (kernel - 1) * dilation + 1
            before, after = (pads[axis], pads[axis + rank]) if pads else (0, 0)
            if auto_pad.startswith("SAME"):
                padding = max(0, (math.ceil(size / stride) - 1) * stride + span - size)
                before = padding // 2 if auto_pad == "SAME_UPPER" else padding - padding // 2
                after = padding - before
            # With VALID too, as in ONNX's shape inference and ONNX Runtime, though not in the operators' prose.
            count = (math.ceil if ceil_mode else math.floor)((before + size + after - span) / stride) + 1
            if ceil_mode and (count - 1) * stride >= before + size:
                count -= 1  # That window would start in the padding at the end.
            self.shape.append(count)
            self._padded.append(size + after)
            self._taps.append([range(i * stride - before, i * stride - before + span, dilation) for i in range(count)])

    def taps(self, position):
        """The input coordinates of one window's taps, in row-major order."""
        return list(itertools.product(*(taps[index] for taps, index in zip(self._taps, position, strict=True))))

    def on_input(self, tap):
        return all(0 <= index < size for index, size in zip(tap, self.sizes, strict=True))

    def on_input_or_pads(self, tap):
        return all(index < end for index, end in zip(tap, self._padded, strict=True))

    def read(self, plane, position, padding):
        return [plane[tap] if self.on_input(tap) else plane.dtype.type(padding) for tap in self.taps(position)]
