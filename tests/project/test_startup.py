"""What a new Python process loads, and the hook that registers the plugin."""

import os
import pydoc
import subprocess
import sys

import pytest
from tiny_classifiers import fit_on

import textattack_detect
from textattack_detect import recipes


def python(code, *, cwd, **variables):
    command, environment = [sys.executable, "-c", code], os.environ | variables
    done = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done


def loaded_by(arguments, tmp_path):
    code = f"""
import contextlib, sys
from textattack_detect._cli import main
with contextlib.suppress(SystemExit):
    main({arguments})
print(*sys.modules)
"""
    return python(code, cwd=tmp_path).stdout.split()


def test_help_imports_no_torch(tmp_path):
    assert not {"torch", "textattack", "numpy"} & set(loaded_by(["--help"], tmp_path))


def test_score_imports_no_textattack(models, reviews, tmp_path):
    fit_on(models.victim, reviews[:200], "mle").save(tmp_path / "monitor")
    (tmp_path / "texts.txt").write_text("a good film\n")
    printed = loaded_by(["score", "monitor", "texts.txt"], tmp_path)
    assert "(mle)" in printed
    assert "textattack" not in printed


def test_a_plain_import_registers_the_plugin_with_no_nltk_data(tmp_path):
    code = """
import sys
assert "textattack_detect" not in sys.modules
import nltk
nltk.data.path.clear()
import textattack
assert "pruthi-greedy" in textattack.attack_args.ATTACK_RECIPE_NAMES
words = textattack.constraints.pre_transformation.StopwordModification().stopwords
assert "the" in words and "never" not in words
try:
    nltk.corpus.stopwords.words("french")
except LookupError:
    print("no French")
"""
    done = python(code, cwd=tmp_path)
    assert done.stdout.splitlines()[-1] == "no French"
    assert done.stderr.count("use our English list") == 1


@pytest.mark.parametrize(("value", "count"), [("", "1"), ("1", "0")])
def test_the_hook_arms_once_unless_switched_off(tmp_path, value, count):
    code = """
import sys, _textattack_detect_hook as hook
hook.arm()
print(sum(isinstance(finder, hook._TextAttackFinder) for finder in sys.meta_path))
"""
    assert python(code, cwd=tmp_path, TEXTATTACK_DETECT_DISABLE=value).stdout.strip() == count


def test_a_fault_in_the_plugin_leaves_the_host_usable(tmp_path):
    (tmp_path / "textattack.py").write_text("usable = True")
    (tmp_path / "nltk.py").write_text("raise RuntimeError('broken')")
    done = python("import textattack; print(textattack.usable)", cwd=tmp_path)
    assert done.stdout == "True\n"
    assert done.stderr == "textattack-detect: the plugin is off: RuntimeError('broken')\n"


@pytest.mark.parametrize(("module", "name"), [(textattack_detect, "Monitor"), (recipes, "SEA")])
def test_help_shows_the_names_that_are_imported_late(module, name):
    page = pydoc.plain(pydoc.render_doc(module))
    assert f"class {name}(" in page
    for public in module.__all__:
        assert f"{getattr(module, public).__name__}(" in page
