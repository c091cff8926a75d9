"""Pools and sampling."""

import numpy as np

from tests.golden.values import corners


def images(b):
    x, edge = b.normal_feed(2, 3, 7, 6), b.feed(np.resize(corners(np.float32), (1, 3, 7, 6)))
    window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
    for image in x, edge:
        b.each("MaxPool AveragePool LpPool", image, **window)
        b.each("GlobalMaxPool GlobalAveragePool GlobalLpPool", image)
        b.node("MaxPool", image, outputs=2, **window)
    b.node("AveragePool", x, ceil_mode=1, count_include_pad=1, **window)
    b.node("AveragePool", b.normal_feed(1, 2, 7, 6, dtype=np.float64), **window)
    b.node("LpPool", x, p=3, **window)
    b.node("GlobalLpPool", x, p=3)
    halving = {"kernel_shape": [2, 2], "strides": [2, 2]}
    b.node("MaxUnpool", *b.node("MaxPool", b.normal_feed(1, 2, 4, 6), outputs=2, **halving), **halving)
    scales, grid = np.float32([1, 1, 1.7, 0.6]), b.normal_feed(2, 4, 5, 2)
    for mode in "nearest", "linear", "cubic":
        for transform in "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric":
            b.node("Resize", x, "", scales, mode=mode, coordinate_transformation_mode=transform)
        for padding, aligned in ("zeros", 0), ("border", 1), ("reflection", 0):
            b.node("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=aligned)
    b.node("Resize", x, "", "", [2, 3, 3, 4], mode="cubic", antialias=1, exclude_outside=1)
    crop = np.float32([0, 0, 0.1, -0.2, 1, 1, 0.9, 1.1])
    b.node("Resize", x, crop, "", [2, 3, 5, 9], mode="linear", coordinate_transformation_mode="tf_crop_and_resize")
    b.node("Resize", b.feed(b.integers(np.uint8, 1, 1, 5, 5)), "", scales, mode="cubic")
    regions, owners = b.feed([[0.3, 1.2, 6.1, 7.7], [-1, 2.5, 3.5, 9]], np.float32), b.feed([1, 0])
    for mode, samples in ("avg", 0), ("max", 2):
        bins = {"output_height": 2, "output_width": 3, "sampling_ratio": samples}
        b.node("RoiAlign", x, regions, owners, mode=mode, spatial_scale=0.7, **bins)
    b.node("MaxRoiPool", x, b.feed([[1, 1, 3, 9, 11]], np.float32), pooled_shape=[2, 3], spatial_scale=0.5)
    boxes, scores = b.feed(np.abs(b.normal(2, 20, 4))), b.normal_feed(2, 2, 20)
    for centred in 0, 1:
        b.node("NonMaxSuppression", boxes, scores, [9], np.float32([0.2]), np.float32([-1]), center_point_box=centred)
