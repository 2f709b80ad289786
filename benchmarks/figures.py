"""Make the figures of every stored result again from its scores, with no model."""

from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from textattack_detect._benchmark import stored_scores, stored_texts

HERE = Path(__file__).parent
SUITES = ("results/cpu", "evasion", "follow-up")

if __name__ == "__main__":
    files = (path for name in SUITES for path in (HERE / name).rglob(stored_texts.FILE))
    folders = sorted(path.parent for path in files)
    with ProcessPoolExecutor() as pool:
        list(pool.map(stored_scores.remake_figures, folders))
    print(f"Made the figures of {len(folders)} tasks from their scores.")
