"""Writing receipts, reading them, and running them again."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from atc_det import AtcError
from atc_det.receipts.differences import differences
from atc_det.receipts.receipt import read_receipt, write_receipt
from atc_det.running.replay import replay
from tests.support import ROOT
from tests.support.data_sets import NOISY, PAIR, artifact, floats, run, save_samples, whole_digest

GOLDEN = ROOT / "tests" / "golden" / "data"
# Written by the first release. Like the golden artifacts, they never change.
KEPT = ROOT / "tests" / "receipts"


def differing(path="r.json", model="m.om", inputs=None):
    recorded = read_receipt(path)
    return [(each.what, each.name) for each in differences(recorded, replay(recorded, model, inputs, 1))]


@pytest.fixture
def recorded(atc):
    np.save("x.npy", floats(5, 3))
    run(atc, artifact(NOISY, seed=8), "--input=x.npy", "--stream=3", "--batch_size=2", "--receipt=r.json")
    return read_receipt("r.json")


def test_a_receipt_of_the_first_release_still_holds():
    assert differing(KEPT / "one_batch.json", GOLDEN / "noise.om") == []


def test_a_folder_receipt_of_the_first_release_still_holds(tmp_path):
    for name in "a.npz", "b.npz":
        shutil.copy(GOLDEN / "noise.npz", tmp_path / name)
    assert differing(KEPT / "folder.json", GOLDEN / "noise.om", tmp_path) == []


@pytest.mark.parametrize("words", [[], ["--batch_size=2"], ["--sample_ids=5,4,3,2,1", "--seed=18446744073709551615"]])
def test_a_receipt_moves_with_its_files(atc, words):
    save_samples("here/data, 1", floats(5, 3))
    digest = whole_digest(atc, artifact(NOISY), "--input=here/data, 1", "--receipt=here/proof/r.json", *words)
    Path("here").rename("there")
    document = json.loads(Path("there/proof/r.json").read_text())
    assert document["digest"] == digest and document["sources"] == [{"name": None, "path": "../data, 1"}]
    assert differing("there/proof/r.json") == []
    np.save("x.npy", np.asfortranarray(floats(5, 3), ">f8"))
    assert differing("there/proof/r.json", inputs="x.npy") == []


def test_the_effective_seed_and_the_batching_are_recorded(recorded):
    settings = recorded.settings
    assert (settings.seed, settings.stream, settings.batch_size, settings.batch_axes) == (8, 3, 2, {"x": 0, "y": 0})
    assert (recorded.level, recorded.numerics, recorded.inputs["x"].shape) == (2, 1, (5, 3))


def test_each_difference_is_named(recorded):
    assert differing() == []
    assert differing(model=artifact(NOISY, path="reseeded.om", seed=9)) == [("artifact", None)]
    assert differing(model=artifact(NOISY.replace("Add", "Mul"), path="b.om")) == [("artifact", None), ("outputs", "y")]
    assert differing(model=artifact(PAIR, path="unfit.om")) == [("artifact", None), ("outputs", "y")]
    for other in -floats(5, 3), floats(5, 3).reshape(3, 5):
        np.save("other.npy", other)
        assert differing(inputs="other.npy") == [("inputs", "x"), ("outputs", "y")]
    write_receipt(replace(recorded, numerics=0, outputs={"y": recorded.inputs["x"]}), Path("r.json"))
    assert differing() == [("numerics", None), ("outputs", "y")]


def test_absent_inputs_are_asked_for(recorded):
    Path("x.npy").unlink()
    with pytest.raises(AtcError, match=r"E20001.*x\.npy.*--input"):
        differing()


def test_level_0_needs_a_seed_to_repeat_its_random_numbers(atc):
    np.save("x.npy", floats(5, 3))
    words = artifact(NOISY, 0), "--input=x.npy", "--receipt=r.json"
    assert "Add --seed" in run(atc, *words).err and read_receipt("r.json").settings.seed is None
    assert differing() == [("outputs", "y")]
    assert "Add --seed" not in run(atc, *words, "--seed=1", "--batch_size=2").err and differing() == []


def test_reformatting_a_receipt_does_no_harm(recorded):
    text = json.dumps(json.loads(Path("r.json").read_text()), indent=8, sort_keys=True)
    Path("r.json").write_text(text, "utf-16", newline="\r\n")
    assert read_receipt("r.json") == recorded


def test_edited_and_damaged_receipts_are_refused(recorded):
    text = Path("r.json").read_text()
    for spoiled, phrase in [
        (text.replace('"seed": 8', '"seed": 9'), "edited"),
        (text.replace(recorded.outputs["y"].sha256, "0" * 64), "edited"),
        (text.replace('"checksum"', '"sum"'), "edited"),
        (text.replace('"atc_det_receipt": 1', '"atc_det_receipt": 2'), "Upgrade"),
        (text[:200], "not JSON"),
        ("[]", "is not one"),
    ]:
        Path("r.json").write_text(spoiled)
        with pytest.raises(AtcError, match=f"E20005.*{phrase}"):
            read_receipt("r.json")
