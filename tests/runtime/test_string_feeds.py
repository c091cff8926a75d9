"""Bytes that are fed for strings are UTF-8 text."""

import numpy as np
import pytest

import atc_det
from atc_det import AtcError, backend
from tests.support import compile_model, open_session, parse

LEVELS = pytest.mark.parametrize("level", [0, 1, 2])
DOUBLE = parse("g (string[N] x) => (string[N] y) { y = StringConcat(x, x) }")
TEXTS, DOUBLED = ["ab", "é", ""], ["abab", "éé", ""]
ENCODED = [text.encode() for text in TEXTS]
SPELLINGS = {
    "objects": np.array(ENCODED, object),
    "fixed width": np.array(ENCODED),
    "NumPy's scalars": np.array(list(np.array(ENCODED)), object),
    "mixed with str": np.array([TEXTS[0], *ENCODED[1:]], object),
    "reversed": np.array(ENCODED[::-1], object)[::-1],
}


@LEVELS
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_tensor(spelling, level):
    feed = SPELLINGS[spelling]
    before = feed.tolist()
    assert open_session(DOUBLE, level).run(None, {"x": feed})[0].tolist() == DOUBLED
    assert feed.tolist() == before


@LEVELS
def test_a_scalar_that_only_passes_through(level):
    session = open_session(parse("g (string x) => (string y) { y = Identity(x) }"), level)
    assert session.run(None, {"x": np.bytes_("é".encode())})[0].tolist() == "é"


@LEVELS
def test_a_sequence_and_an_optional(level):
    inputs = "seq(string[N]) s, optional(string[N]) o"
    body = "first = Constant<value_int = 0>()  a = SequenceAt(s, first)  b = OptionalGetElement(o)"
    session = open_session(parse(f"g ({inputs}) => (string[N] y) {{ {body}  y = StringConcat(a, b) }}"), level)
    assert session.run(None, {"s": [SPELLINGS["objects"]], "o": SPELLINGS["objects"]})[0].tolist() == DOUBLED


@LEVELS
@pytest.mark.parametrize("dtype", [object, bytes])
def test_bytes_that_are_not_utf8_are_refused(dtype, level):
    with pytest.raises(AtcError, match="E23001: The feed 'x' holds bytes that are not UTF-8"):
        open_session(DOUBLE, level).run(None, {"x": np.array([b"a", b"\xff"], dtype)})


def test_a_missing_string_is_refused():
    feed = np.array(["a", None], np.dtypes.StringDType(na_object=None))
    with pytest.raises(AtcError, match="holds something other than strings"):
        open_session(DOUBLE).run(None, {"x": feed})


def test_the_other_ways_in(tmp_path):
    feeds, path = {"x": SPELLINGS["objects"]}, compile_model(DOUBLE, tmp_path)
    assert backend.run_model(DOUBLE, feeds)[0].tolist() == DOUBLED
    assert atc_det.verify(path, feeds, checks="batch_mates").checks["batch_mates"].status == "held"
    np.save(tmp_path / "text.npy", np.array(TEXTS))
    np.save(tmp_path / "bytes.npy", SPELLINGS["fixed width"])
    digests = {atc_det.run_files(path, tmp_path / f"{name}.npy", None).digest for name in ("text", "bytes")}
    assert len(digests) == 1
