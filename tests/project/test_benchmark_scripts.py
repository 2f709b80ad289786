"""Every script in benchmarks/ can be found by a reader, and still imports."""

import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SCRIPTS = {path.stem: path.read_text("utf-8") for path in sorted(ROOT.glob("benchmarks/*.py"))}


def test_every_script_is_named_or_imported_by_one_that_is():
    pages = [ROOT / "Makefile", ROOT / "README.md", *ROOT.glob("docs/*.md")]
    text = "\n".join(page.read_text("utf-8") for page in pages)
    named = re.findall(r"benchmarks/(\w+)\.py", text)
    named += re.findall(r"\$\(call measure,[\w-]+,(\w+)\)", text)
    assert set(named) <= SCRIPTS.keys()
    sources = "\n".join(SCRIPTS[name] for name in named)
    imported = re.findall(r"^(?:from|import) (\w+)", sources, re.MULTILINE)
    assert SCRIPTS.keys() - {*named, *imported} == set()


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_imports(name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    assert importlib.import_module(name).__doc__
