"""Fill a page's template, with its style and its one script inside."""

import base64
import hashlib
from collections.abc import Mapping
from importlib import resources
from typing import Any

import jinja2

from textattack_detect._console import printable

_FOLDER = resources.files("textattack_detect") / "_resources"


def rendered(name: str, filters: Mapping[str, Any] | None = None, **values: Any) -> str:
    """Return the page whose .html, .css and optional .js files in `_resources` have this name."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"plain": printable, **(filters or {})}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    has_script = (_FOLDER / f"{name}.js").is_file()
    script = _resource("page.js") + _resource(f"{name}.js") if has_script else ""
    return environment.from_string(_resource(f"{name}.html")).render(
        style=_resource("page.css") + _resource(f"{name}.css"),
        script=script,
        # The browser runs this one script and fetches nothing, whatever a text holds.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **values,
    )


def _resource(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")
