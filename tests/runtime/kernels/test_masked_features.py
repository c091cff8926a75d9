"""Numba's settings can hide instructions that the processor has. Kernels must then do without them."""

import platform

import numpy as np
import pytest

from tests.support import compile_model, parse
from tests.support.processes import digests, python

MASKS = [{"NUMBA_ENABLE_AVX": "0"}, {"NUMBA_CPU_NAME": "nocona"}]
pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 features")


@pytest.mark.processors
@pytest.mark.parametrize("mask", MASKS, ids=str)
def test_masked_features_give_the_same_bytes(mask, tmp_path):
    """Both kinds of product have inline assembly for AVX, and Exp has an intrinsic."""
    random = np.random.default_rng(0)
    model = parse(
        """g (float[3, 20] x, uint8[3, 20] a) => (float[3, 20] y, int32[3, 20] z) {
        p = MatMul(x, w)  y = Exp(p)  z = MatMulInteger(a, b) }""",
        weights={"w": random.standard_normal((20, 20), np.float32), "b": random.integers(-64, 64, (20, 20), np.int8)},
    )
    feeds = {"x": random.standard_normal((3, 20), np.float32), "a": random.integers(0, 256, (3, 20), np.uint8)}
    np.savez(tmp_path / "feeds.npz", **feeds)
    arguments = compile_model(model, tmp_path), tmp_path / "feeds.npz"
    assert digests(*arguments, **mask) == digests(*arguments)


def test_each_setting_has_a_folder_in_the_cache():
    script = "from atc_det.runtime.kernels.interface import cache, target; print(cache.folder(), target.HAS_ONLY_AVX2)"
    host, *masked = (python("-c", script, **mask).stdout.split() for mask in [{}, *MASKS])
    assert len({folder for folder, _ in [host, *masked]}) == 3
    assert [has_avx2 for _, has_avx2 in masked] == ["False", "False"]
