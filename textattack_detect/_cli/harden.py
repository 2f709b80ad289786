"""`harden` trains a classifier on attacks, or writes the rows to train it on."""

import argparse

from textattack_detect._cli.monitors import victim_named
from textattack_detect._console import printable
from textattack_detect._hardening.run import hardened
from textattack_detect._heads import Head
from textattack_detect._io.datasets import read_examples
from textattack_detect._io.outputs import require_apart
from textattack_detect._reports.hardening import lines


def run_harden(arguments: argparse.Namespace) -> None:
    files = arguments.train, arguments.reviewed, arguments.test
    columns = {"text_columns": arguments.text_columns, "label_column": arguments.label_column}
    train, reviewed, test = (
        file and read_examples(file, **columns, need_labels=True) for file in files
    )
    head = Head.stated(arguments.head, arguments.threshold, arguments.protect, arguments.classes)
    victim = victim_named(arguments.model, head)
    out = arguments.out or ("hardened" if victim.black_box is None else "hardened.csv")
    require_apart([("--out", out), ("--report", arguments.report)], files)
    rest = out, arguments.report, arguments.label_map, arguments.seed
    found = hardened(victim, (train, reviewed, test), arguments.attack, *rest)
    wrote = (
        f"The tuned copy is in {out}."
        if victim.black_box is None
        else f"Fit your pipeline on {out}, which has your rows and the new ones."
    )
    then = "Then `textattack-detect refit` brings a guard up to date."
    print(*map(printable, [*lines(found.report), f"{wrote} {then}"]), sep="\n")
