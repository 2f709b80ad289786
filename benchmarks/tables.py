"""Remake the tables of results in the README and the docs, from the stored result files."""

import dataclasses
import functools
import itertools
import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from textattack_detect._benchmark import stored_attacks
from textattack_detect._defaults import FEW_ATTACKS
from textattack_detect._evaluation.intervals import Interval, Share
from textattack_detect._io import result_files
from textattack_detect._reports.by_attack import rough_notes
from textattack_detect._reports.leaderboard import rankings
from textattack_detect._reports.leaderboard.results import Cell, Results, read_suites
from textattack_detect._reports.table import Entry, Table, headers, markdown_rows, with_interval

HERE = Path(__file__).parent
TEST = HERE / "results/cpu"
PLACE = re.compile(r"(<!-- table: (\w+) -->\n).*?(?=<!-- end -->)", re.DOTALL)
CONTROLS = {
    "clean": "Clean text",
    "typos": "With harmless misspellings",
    "reformatted": "Reformatted",
    "links": "With a link, handle or signature",
    "markup": "As HTML",
    "emoji": "With emoji",
    "misclassified": "Text that the victim gets wrong",
    "other_domain": "News articles",
    "jfleg": "Learners' sentences",
    "jfleg_corrected": "The same, corrected",
    "wnut": "Tweets",
}
# docs/detectors.md says how each variant departs from its paper.
METHODS = {
    "combined": "Ours",
    "softmax": "A baseline",
    **dict.fromkeys(("mle", "rde", "lid", "gradmask"), "The paper's"),
    **dict.fromkeys(("mdre", "mdre-tuned", "lm", "fgws", "disp", "wdr", "gps"), "A variant"),
}
GUARD_AND_BASELINE = "combined", "softmax"
FILTERS = {"spam-tfidf": "TF-IDF", "spam-bert": "DistilBERT of three layers"}
BUDGETS = (100, 500, 1000)
EVADERS = {"pruthi": "sst2", "alzantot": "sst2-design"}
OBSTACLES = {
    "": "Nothing",
    "-softmax": "The flag of softmax",
    "-combined": "The flag of combined",
    "-answer": "The robust prediction",
    "-copy": "The flag of a copy of combined",
}
# The work, its rival, the file in `speed`, and the names that their seconds have there.
RACES = (
    ("deepwordbug", "Stock TextAttack", "attack", "plugin", "stock"),
    ("bae", "TextAttack's word swap", "masked-lm", "ours bae", "host bae"),
    ("bert-attack", "TextAttack's word swap", "masked-lm", "ours bert-attack", "host bert-attack"),
    ("alzantot-txl", "TextAttack's genetic search", "genetic", "guided", "host"),
    ("pruthi-greedy with --parallel", "One core", "parallel", "parallel", "one core"),
    ("The same, with start-up", "One core", "parallel", "parallel, whole", "one core, whole"),
    ("Scoring with five detectors", "A plain victim pass", "scoring", "scoring", "a plain pass"),
    ("Fitting rde", "scikit-learn's defaults", "rde", "rde", "scikit-learn"),
)
# The question, the file in `speed`, and the answer that its figures fill.
SERVICE = (
    (
        "How long does the fit take?",
        "fit",
        "With {calibration} calibration texts, it takes {minutes:.1f} minutes.",
    ),
    (
        "How fast is the service?",
        "service",
        "It gives {callers} callers {rate:.0f} texts a second, which is {share:.0%} of the speed "
        "of scoring them in one call.",
    ),
    (
        "Does its memory grow?",
        "memory",
        "It stays between {least_gb:.1f} and {most_gb:.1f} GB over {requests:,} requests.",
    ),
    (
        "Does a new domain raise the flags?",
        "drift",
        "The guard flags {usual_rate:.1%} of {usual_texts:,} usual texts, and {other_rate:.1%} of "
        "{other_texts} news articles.",
    ),
    (
        "Is the change reported?",
        "drift",
        "It is in {reported} of {turned} shuffles that turn to news, after a median of "
        "{median_delay:.0f} texts, and falsely in {false_alarms} of {streams} usual ones.",
    ),
    (
        "Does recalibrating help?",
        "drift",
        "A sample of {other_texts} other articles is {recalibration}. The guard then flags "
        "{recalibrated_rate:.1%}.",
    ),
)


@functools.cache
def as_they_come(folder: Path, *tasks: str) -> Results:
    """Return a suite's results with only the detectors' rows that had no attack log."""
    (results,) = read_suites(folder, tasks)
    figures = {key: own for key, own in results.figures.items() if key[1] == "default"}
    return dataclasses.replace(results, figures=figures)


def ranking(*tasks: str) -> Table:
    table = without(rankings.ranking(as_they_come(TEST, *tasks)), "#", "Ties", "Worst AUROC")
    (title, *titles), method = table.headers, Entry("Method")
    rows = [[name, Entry(METHODS[name.text]), *figures] for name, *figures in table.rows]
    return dataclasses.replace(table, headers=[title, method, *titles], rows=rows)


def by_kind() -> Table:
    table = without(rankings.by_kind(as_they_come(TEST)), "Cost")
    titles = [dataclasses.replace(header, label="") for header in table.headers]
    rows = [row for row in table.rows if row[0].text in GUARD_AND_BASELINE]
    return dataclasses.replace(table, headers=titles, rows=rows)


def guarded() -> Table:
    results = as_they_come(TEST)
    key, clean = ("combined", "default"), results.clean["combined"]
    rows = {
        title: {cell.task: with_interval(own[name]) for cell, own in clean.items()}
        for name, title in (("clean", "Clean, unguarded"), ("clean_guarded", "Clean, guarded"))
    }
    for cell, own in (results.figures[key] | results.keeping_meaning[key]).items():
        if "corrected" in own:
            facts = results.cells[cell]
            is_few = facts.get("keep_meaning", facts["attacks"]) < FEW_ATTACKS
            entry = with_interval(own["corrected"], is_rough=is_few)
            rows.setdefault(cell.attack, {})[cell.task] = entry
    tasks = [cell.task for cell in clean]
    body = [[Entry(title), *(own.get(t, Entry()) for t in tasks)] for title, own in rows.items()]
    return dataclasses.replace(table_of(["Right answers", *tasks], body), notes=rough_notes(body))


def controls() -> Table:
    results, names = as_they_come(TEST, "sst2"), GUARD_AND_BASELINE
    cells = {cell.attack: cell for cell in results.control_sizes}
    rows = (
        [
            Entry(title, f"n={results.control_sizes[cells[kind]]}"),
            *(with_interval(results.controls[name][cells[kind]]["flagged"]) for name in names),
        ]
        for kind, title in CONTROLS.items()
        if kind in cells
    )
    return table_of(["Flagged", *names], rows)


def evasion() -> Table:
    rows = []
    for recipe, task in EVADERS.items():
        files = {
            title: HERE / f"evasion/{task}/seed-0/attacks/{recipe}{end}.jsonl"
            for end, title in OBSTACLES.items()
            if end != "-copy"
        }
        cells = {title: queries_to_succeed(file) for title, file in files.items() if file.exists()}
        # A time limit can stop one cell early, and all are compared on the same texts.
        count = min(map(len, cells.values()))
        for title, queries in cells.items():
            shares = (Share.of([n <= budget for n in queries[:count]]) for budget in BUDGETS)
            figures = (with_interval(share.interval()) for share in shares)
            rows.append([Entry(recipe, f"n={count}"), Entry(title), *figures])
    return table_of(["Attack", "Must beat", *(f"{budget:,} queries" for budget in BUDGETS)], rows)


def evasion_transferred() -> Table:
    """Return what `combined` makes of the attacks that were not aimed at this fit of it."""
    results, rows = as_they_come(HERE / "evasion"), []
    for end in ("", "-softmax", "-copy"):
        cell = Cell("sst2-design", f"alzantot{end}")
        own = results.figures["combined", "default"][cell]
        title = Entry(OBSTACLES[end], f"n={results.cells[cell]['attacks']}")
        rows.append([title, *(with_interval(own[key]) for key in ("caught", "corrected"))])
    return table_of(["The attacker beat", "Caught by combined", "Robust prediction right"], rows)


def queries_to_succeed(cell: Path) -> list[float]:
    """Return the queries for each text that the victim gets right, or infinity for a failure."""
    with stored_attacks.opened(cell) as (_, rows):
        tried = (row for row in rows if row["outcome"] != "skipped")
        return [r["queries"] if r["outcome"] == "successful" else float("inf") for r in tried]


def memory() -> Table:
    rows = []
    for run in map(result_files.read, sorted(HERE.glob("memory/*.json"))):
        passed = ([tries is not None for tries in run[key]] for key in ("guard", "memory"))
        shares = (*map(Share.of, passed), Share.of([tries == 0 for tries in run["memory"]]))
        attacker = Entry(run["attacker"], f"{run['queries']} queries")
        figures = (with_interval(share.interval()) for share in shares)
        rows.append([Entry(run["task"], f"n={len(run['guard'])}"), attacker, *figures])
    titles = "Task", "Attacker", "Past the guard", "Past its memory too", "At the first try"
    return table_of(titles, rows)


def hardening() -> Table:
    rows = []
    for path in sorted(HERE.glob("hardened/*.json"), reverse=True):
        report, name = json.loads(path.read_bytes()), FILTERS[path.stem]
        for side in ("before", "after"):
            own, attacks = report[side], report[side]["attacks"]
            # A filter with no window reads all of every attempt.
            read = attacks.get("retries within its window", attacks["retries"])
            through = attacks["retries"]["through"], read["through"]
            shares = *through, own["accuracy"], own["long_honest_allowed"]
            figures = (with_interval(Interval(s["value"], s["low"], s["high"])) for s in shares)
            rows.append([Entry(f"{name}, {side}", f"n={read['texts']}"), *figures])
    titles = "Filter", "Spam through", "Within its window", "Accuracy", "Long ham allowed"
    return table_of(titles, rows)


def measured(name: str) -> Any:
    return result_files.read(HERE / "speed" / f"{name}.json")["figures"]


def speed() -> Table:
    rows = []
    for work, rival, name, ours, theirs in RACES:
        figures = measured(name)
        ratio = figures["seconds"][theirs] / figures["seconds"][ours]
        # A search that is quick because it gives up more often must show that.
        won = figures.get("successes")
        times = Entry(f"{ratio:.1f}", f"{won[ours]} successes against {won[theirs]}" if won else "")
        rows.append([Entry(work, f"n={figures['texts']:,}"), Entry(rival), times])
    return table_of(["Work", "Against", "Times as fast"], rows)


def service() -> Table:
    rows = (headers(asked, answer.format_map(measured(name))) for asked, name, answer in SERVICE)
    return table_of(["Question", "Answer"], rows)


def table_of(titles: Sequence[str], rows: Iterable[Sequence[Entry]]) -> Table:
    return Table("", "", "", headers(*titles), list(rows))


def without(table: Table, *titles: str) -> Table:
    kept = [header.text not in titles for header in table.headers]
    head, *rows = (list(itertools.compress(row, kept)) for row in (table.headers, *table.rows))
    return dataclasses.replace(table, headers=head, rows=rows)


TABLES: dict[str, Callable[[], Table]] = {
    "ranking": ranking,
    "sst2": lambda: ranking("sst2"),
    "kinds": by_kind,
    "guarded": guarded,
    "controls": controls,
    "evasion": evasion,
    "evasion_transferred": evasion_transferred,
    "memory": memory,
    "hardening": hardening,
    "speed": speed,
    "service": service,
}


def remade_pages() -> dict[Path, str]:
    """Return each page that has a place for a table, with all of its places filled."""

    def filled(place: re.Match[str]) -> str:
        table = TABLES[place[2]]()
        marks = [note for note in table.notes if not note[0].isalpha()]
        return place[1] + "\n\n".join([markdown_rows(table), *marks]) + "\n\n"

    paths = [HERE.parent / "README.md", *sorted(HERE.parent.glob("docs/*.md"))]
    texts = {path: path.read_text(encoding="utf-8") for path in paths}
    return {path: PLACE.sub(filled, text) for path, text in texts.items() if PLACE.search(text)}


if __name__ == "__main__":
    for page, content in remade_pages().items():
        page.write_text(content, encoding="utf-8")
        print(f"Wrote {page}")
