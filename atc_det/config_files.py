"""Reads the text files that people write by hand: manifests, switch files and preprocessing settings."""

import codecs
import json
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.system.files import reading


def bad_config(path: Path, what: str, problem: str) -> AtcError:
    """`problem` goes on from the file's name, as in "is empty. List the models in it"."""
    return AtcError(Code.BAD_CONFIG, f"The {what} {str(path)!r} {problem.rstrip('.')}.".replace("?.", "?"))


def read_text(path: Path, what: str) -> str:
    """Takes UTF-8, or UTF-16 with its byte order mark. Every line of the result ends in a line feed alone."""
    with reading(path, what) as file:
        contents = file.read()
    is_utf16 = contents.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = contents.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = contents.count(b"\n", 0, error.start) + 1
        raise bad_config(path, what, f"is not UTF-8 text at line {line}. Save it as UTF-8") from None
    if "\0" in text:
        raise bad_config(path, what, "is not UTF-8 text. Save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path, what: str) -> Any:
    """Allows comments and trailing commas, and refuses a key that is given twice."""

    def table(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        pairs = list(pairs)
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise bad_config(path, what, f"has the key {key!r} twice in one object. Keep one")
        return dict(pairs)

    text = read_text(path, what)
    if not text.strip():
        raise bad_config(path, what, "is empty. Write a JSON object in it")
    try:
        try:
            return json.loads(text, object_pairs_hook=table)
        except json.JSONDecodeError:
            import json5  # Hundreds of times slower, so it gets only what is not plain JSON.

            return json5.loads(_with_backslashes_kept(text), object_pairs_hook=table)
    except RecursionError:
        raise bad_config(path, what, "is nested too deeply. Check that it is the right file") from None
    except ValueError as error:
        fault = str(error).replace("<string>:", "line ").replace(" Unexpected", " has an unexpected")
        raise bad_config(path, what, f"is not JSON: {fault}. Correct it there") from None


def _with_backslashes_kept(text: str) -> str:
    """JSON5 drops a backslash that starts no escape of JSON's, which would change a Windows path in silence."""
    return re.sub(r"""(\\(?:["'\\/bfnrt]|u[0-9A-Fa-f]{4}))|\\""", lambda match: match[1] or "\\\\", text)
