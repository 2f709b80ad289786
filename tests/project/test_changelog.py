"""What an earlier release's docs showed still exists, or has an upgrade step that can be run."""

import re
import shlex
from pathlib import Path

import pytest

from textattack_detect._cli import _parsed

ROOT = Path(__file__).parents[2]
STEPS = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8").partition("### Upgrade steps")[2]
ROWS = [line.split(" | ", 1) for line in STEPS.splitlines() if line.startswith("| ")]
# In the docs of commit 0ffdb2f.
SHOWN = [
    *("attack_speed", "combined", "detection", "devineau_majka", "genetic_search"),
    *("language_model_speed", "leaderboard", "long_log", "make_attacks", "plot_evasion"),
    *("rde_speed", "scaling", "scoring_speed", "sea_sample", "start_up"),
    *("train_transformer_xl", "transformer_xl_full_size"),
]


@pytest.mark.parametrize("name", SHOWN)
def test_a_script_that_was_shown_exists_or_has_an_upgrade_step(name):
    script = f"benchmarks/{name}.py"
    assert (ROOT / script).is_file() or any(f"`{script}`" in change for change, _ in ROWS)


def test_the_steps_name_files_and_options_that_exist():
    remedies = " ".join(remedy for _, remedy in ROWS)
    files = re.findall(r"benchmarks/[\w./-]+\w", remedies)
    commands = re.findall(r"`textattack-detect (\w+ [^`]+)`", remedies)
    assert files
    assert [file for file in files if not (ROOT / file).exists()] == []
    assert [_parsed(shlex.split(command)).command for command in commands] != []
