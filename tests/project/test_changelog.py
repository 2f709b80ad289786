"""What an earlier release's docs showed still exists, or has an upgrade step that can be run."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CHANGELOG = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
STEPS = " ".join(re.findall(r"^### Upgrade steps$(.*?)^## ", CHANGELOG, re.MULTILINE | re.DOTALL))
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
    assert (ROOT / script).is_file() or f"`{script}`" in STEPS


def test_the_steps_name_only_files_that_exist_or_were_shown():
    files = set(re.findall(r"benchmarks/[\w./-]+\w", STEPS))
    assert "benchmarks/design.toml" in files
    gone = {file for file in files if not (ROOT / file).exists()}
    assert gone <= {f"benchmarks/{name}.py" for name in SHOWN}
