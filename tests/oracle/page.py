"""The oracles read their constants from the pages that define the functions."""

import re
from pathlib import Path


def read_constants(page, name):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    (numbers,) = re.findall(rf"^{name} += (.*(?:\n +.*)*)", text, re.MULTILINE)
    return [float(number) for number in numbers.split(",")]
