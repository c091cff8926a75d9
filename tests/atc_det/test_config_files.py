import pytest

from atc_det import AtcError
from atc_det.config_files import read_json, read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_as_editors_save_it(encoding, newline, tmp_path):
    text = '// a comment\n{"é": [1, 2,], /* another */\n"url": "a//b",}\n'
    (path := tmp_path / "x").write_text(text, encoding, newline=newline)
    assert read_text(path, "file") == text
    assert read_json(path, "file") == {"é": [1, 2], "url": "a//b"}


@pytest.mark.parametrize(
    ("contents", "phrase"),
    [
        (b'{\n"a": "caf\xe9"}', "not UTF-8 text at line 2"),
        ("{}".encode("utf-16-le"), "not UTF-8"),
        (b" \n", "is empty"),
        (b'{\n"a": 1\n"b": 2}', "line 3"),
        (b'{"a": 1, "a": 2}', "'a' twice"),
        (b'{"a": 1, "a": 2,}', "'a' twice"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_are_named(contents, phrase, tmp_path):
    (path := tmp_path / "x").write_bytes(contents)
    with pytest.raises(AtcError, match=f"^E20005: The switch file .*{phrase}"):
        read_json(path, "switch file")
