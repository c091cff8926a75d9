"""Released artifacts give their bytes, and so do their sources when they are compiled again with default options."""

import hashlib
import json

import pytest

from tests.golden.cases import OPTIONS
from tests.golden.check import DATA, committed_digests, differing_outputs

# Of each golden case's three files and its digests, so that regenerating a case cannot hide a change.
FINGERPRINTS = {
    "arithmetic_kernels": "25d251f560c11e3587c6ff61f4b737ba",
    "other_kernels": "0c014b20345e58c5ceb684cae7c9a546",
    "float32": "7eb956693e59239bdec9ceaf651f8784",
    "float64": "e8caafd8274da2694f8c1cf44d558a45",
    "integers": "008ea4f85caffd71deaa4c7bf8b14515",
    "casts": "1e7fe96d9c38b95ec5e5c97fbe8ed44f",
    "products": "5137d8a2af2ff88619d6cfc07a5135e4",
    "quantisation": "ebccc20adebe9fb790a00774c777dd3e",
    "reductions": "0380e22de44e6e7be4a3b5411afaba39",
    "norms": "d0419799c08abee5dde3a97f783c21bd",
    "images": "e69ed2892ebc08ddaf5879da1c6b6542",
    "movement": "2744a7c695a8c533810defc51dd05e2c",
    "control_flow": "fb92ef8f51b341974bd35eb914d13342",
    "noise": "f6d5b03bb649b30e4c8ea19d1de212d7",
    "composites": "56a597fca908eb8cc538cd3f45f04741",
    "opset8": "cc3e59e2023b8457e360e6e348eb2506",
    "opset9": "2502007ded8c071009e75ff21234c69f",
    "fused_kernels": "76d23951d616069134bf28ea4c16bcf7",
    "qdq": "f5ace53365a1a68e58a8055635c8ccac",
    "short_rows": "6799b47eb292d68526104bcc910d13ff",
}


@pytest.mark.parametrize("case", FINGERPRINTS)
def test_the_case_is_the_one_that_was_released(case):
    files = b"".join((DATA / f"{case}.{suffix}").read_bytes() for suffix in ("onnx", "npz", "om"))
    digests = json.dumps(committed_digests()[case], sort_keys=True).encode()
    assert hashlib.sha256(files + digests).hexdigest()[:32] == FINGERPRINTS[case]


@pytest.mark.parametrize("case", committed_digests())
def test_the_committed_artifact_gives_the_digests(case):
    assert differing_outputs(case) == []


@pytest.mark.parametrize("case", committed_digests())
def test_compiling_the_source_again_gives_the_digests(atc, case):
    options = [f"--{name}={value}" for name, value in OPTIONS.get(case, {}).items()]
    assert atc("--model", DATA / f"{case}.onnx", "--deterministic=1", "--deterministic_level=2", *options).status == 0
    assert differing_outputs(case, f"{case}.om") == []
