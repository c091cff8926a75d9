"""Small models in the forms that ATC's users convert, and configuration files for them."""

from pathlib import Path

import numpy as np
import onnx

from tests.support import parse

RANDOM = np.random.default_rng(0)

DETECTOR = """g (float[N, 3, H, W] images) => (float[N, 4] scores) {
    [Conv_1] a = Conv<pads = [1, 1, 1, 1]>(images, w)  [Relu_2] b = Relu(a)  [Conv_3] c = Conv<strides = [2, 2]>(b, v)
    [Pool_4] p = GlobalAveragePool(c)  [Flatten_5] scores = Flatten(p) }"""
TEXT = """g (int64[1, 8] ids, float[1, 8] "onnx::Mul_0", float "my scale") => (float[1, 8] y, int64[1, 1] best) {
    [Cast_0] f = Cast<to = 1>(ids)  [Mul_1] m = Mul(f, "onnx::Mul_0")  [Mul_2] y = Mul(m, "my scale")
    [ArgMax_3] best = ArgMax<axis = 1>(y) }"""

AIPP = """# As the samples for Ascend boards write it.
aipp_op {
    aipp_mode: static
    input_format : RGB888_U8
    related_input_rank: 0
    src_image_size_w: 12
    src_image_size_h: 10
    csc_switch : false
    matrix_r0c0 : 256
    matrix_r1c1 : -88
    input_bias_1 : 128
    rbuv_swap_switch : true  # BGR to RGB
    crop: true
    load_start_pos_h: 1
    load_start_pos_w: 3
    crop_size_w: 8
    crop_size_h: 6
    mean_chn_0: 124
    mean_chn_1: 116
    mean_chn_2: 104
    min_chn_0: 0.3  // mean_chn_0: 1
    min_chn_2: 1.7
    var_reci_chn_0: 0.0171247538316637
    var_reci_chn_1: 0.0175070028011204
    var_reci_chn_2: 0.0174291938997821
}
"""
FILES = {
    "aipp.cfg": AIPP,
    "scale.cfg": "aipp_op{aipp_mode:static input_format:RGB888_U8 src_image_size_w:0 var_reci_chn_0:0.5}",
    "off.json": '{"Switch": {"GraphFusion": {"ALL": "off", "ConvBatchnormFusionPass": "on"}, "UBFusion": {}}}',
    "off.cfg": "# Ours\nfuse:off\nFuse-Norms:off\nTbeCommonRules0FusionPass:off\n",
}


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


WEIGHTS = {"w": normal(2, 3, 3, 3), "v": normal(4, 2, 1, 1)}


def write_models():
    onnx.save(parse(DETECTOR, 11, WEIGHTS), "net.onnx")
    onnx.save(parse(TEXT, 13), "text.onnx")
    for name, text in FILES.items():
        Path(name).write_text(text)
