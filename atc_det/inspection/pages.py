"""Wraps data, styles and scripts into one HTML page that loads nothing else.

Users' text belongs in `data` alone. Scripts read it from `DATA`, and put it on the page as text, never as markup:
assets/page.js has `element(tag, properties, ...children)` for that, and assets/page.css the light and dark colours.
"""

import base64
import hashlib
import html
import json
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from atc_det.runtime.system.files import replacing


def asset(name: str, package: str = "atc_det.inspection") -> str:
    """A file of the package's assets folder."""
    return (resources.files(package) / "assets" / name).read_text(encoding="utf-8")


def page(title: str, data: Any, body: str, styles: Sequence[str] = (), scripts: Sequence[str] = ()) -> str:
    """`body`, `styles` and `scripts` are our own text. `data` is JSON with no NaN or infinity.

    The page's policy blocks every request, and every script and style but these. So `style="..."` has no effect in
    markup; a script may set `node.style.width`.
    """
    style, script = "\n".join([asset("page.css"), *styles]), "\n".join([asset("page.js"), *scripts])
    # With no "<" in it, the text can neither close its element nor open a comment.
    text = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    policy = f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(script)}"
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{html.escape(title)}</title>
<style>{style}</style>
</head>
<body>
{body}
<script type="application/json" id="data">{text}</script>
<script>{script}</script>
</body>
</html>
"""


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def write_page(text: str, path: Path) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="replace"))
