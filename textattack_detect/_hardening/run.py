"""The public function `harden`, and the report that it makes."""

import contextlib
import json
import os
import random
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from textattack_detect._console import notice, say
from textattack_detect._errors import DetectError
from textattack_detect._evaluation.intervals import Share
from textattack_detect._hardening import data as roles
from textattack_detect._hardening.attacking import Attacker, allowed, are_right, joined, targets
from textattack_detect._hardening.data import Data, Rows
from textattack_detect._hardening.learners import Refitting, learner_of
from textattack_detect._hardening.rounds import best_round
from textattack_detect._heads import Head
from textattack_detect._io.labels import parse_label_map
from textattack_detect._io.outputs import require_writable, require_writable_folder, write_new
from textattack_detect._io.storage import expanded
from textattack_detect._models.victim import Victim
from textattack_detect._monitor.fitting import check_seed
from textattack_detect._monitor.identity import library_versions
from textattack_detect._plugin.families import RETRIES, families_among
from textattack_detect._reports import hardening as reports
from textattack_detect._settings import comma_list

REPORT = "hardening.json"
# The attacks of the report have a seed that no round has.
_TEST_SEED = 1000

_Path = str | os.PathLike[str]


class Hardened(NamedTuple):
    model: Any
    """A fitted pipeline, or a transformer's folder."""
    report: dict[str, Any]


def harden(
    model: Any,
    train: Any,
    *,
    protect: str | Iterable[str | int] | None = None,
    reviewed: Any = None,
    test: Any = None,
    attacks: str | Iterable[str] = RETRIES,
    out: _Path | None = None,
    report: _Path | None = None,
    head: str | None = None,
    threshold: float | Mapping[Any, float] | None = None,
    label_map: str | None = None,
    seed: int = 0,
) -> Any:
    """Return a classifier that is harder to evade, and print the figures before and after.

    For a scikit-learn pipeline that is a refitted clone, with the figures in `hardening_`. For a
    transformer it is the folder of a tuned copy, with the figures in its hardening.json. The
    original is never changed.

    Args:
        model: A scikit-learn or transformers pipeline, or a transformer's hub name or folder.
        train: The labelled texts that it was trained on: a file, a data set, a DataFrame,
            (texts, labels), or pairs of a text and its label.
        protect: The classes that an attacker wants to escape. Without any, all are attacked.
        reviewed: Texts with the labels that reviewers gave them, in any of those forms.
        test: Labelled texts to report on. By default a fifth of `train` is held out for that.
        attacks: The families of attacks to train on, as `audit` names them.
        out: A new folder for the transformer, "hardened" by default. For a pipeline, a .csv or
            .jsonl file for the rows that it was fitted on.
        report: A file for the figures, as JSON.
        head: As for `Monitor.fit`, and so is `threshold`.
        label_map: The data's labels as the model's classes, such as "0:ham,1:spam".
        seed: Fixes the split, the attacks and the training.
    """
    victim = Victim.of(model, Head.stated(head, threshold, protect))
    families = comma_list(attacks) if isinstance(attacks, str) else attacks
    found = hardened(victim, (train, reviewed, test), families, out, report, label_map, seed)
    for line in reports.lines(found.report):
        say(line)
    return found.model


def hardened(
    victim: Victim,
    sources: tuple[Any, Any, Any],
    attacks: Iterable[str],
    out: _Path | None,
    report: _Path | None,
    label_map: str | None,
    seed: int,
) -> Hardened:
    """`sources` are the training, the reviewed and the test texts."""
    check_seed(seed)
    families, learner = families_among(attacks), learner_of(victim, seed)
    if report is not None:
        require_writable(expanded(report), "--report")
    if not isinstance(learner, Refitting):
        _require_new(folder := expanded(out or "hardened").resolve())
    elif out is not None:
        reports.require_table_name(expanded(out))
        require_writable(expanded(out), "--out")
    mapping = None if label_map is None else parse_label_map(label_map)
    data = roles.read(victim, *sources, mapping, seed)
    if not victim.classes.protected:
        notice("no class is protected, so texts of every class are attacked, and none is padded.")
    with _own_generators():
        best = best_round(learner, data, families, seed)
        before, after = victim, best.victim
        if isinstance(learner, Refitting):
            # The original has seen all of its training data, so twins that have not are compared.
            unheld = [*data.learning, *data.validation]
            before = victim if data.is_test_given else learner.start(unheld)
            after = learner.trained(victim, unheld, [], _in_proportion(best.added, data, unheld))
        say("Attacking the classifier before and after.")
        figures = {
            name: _figures(own, data, families, learner.tested_texts, seed + _TEST_SEED)
            for name, own in (("before", before), ("after", after))
        }
        about = _about(victim, data, best.number, best.added, seed) | figures
        content = json.dumps(about, indent=1) + "\n"
        if isinstance(learner, Refitting):
            assert after.black_box is not None
            rows = [*data.training, *_in_proportion(best.added, data, data.training)]
            model = after.black_box.model
            model = model if data.is_test_given else learner.fitted(rows)
            model.hardening_ = about
            if out is not None:
                labelled = ((text, learner.label_of(label)) for text, label in rows)
                write_new(expanded(out), reports.table_of(labelled, data.columns, expanded(out)))
        else:
            learner.save(after, model := folder, {REPORT: content})
    if report is not None:
        write_new(expanded(report), content)
    return Hardened(model, about)


def _in_proportion(made: Rows, data: Data, clean: Rows) -> Rows:
    """Return the rows to add to `clean`. Some are repeated, to weigh as they did in the rounds."""
    repeated = round(len(made) * (len(clean) / len(data.learning) - 1))
    return [*data.reviewed, *made, *(made[n * len(made) // repeated] for n in range(repeated))]


def _require_new(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise DetectError(f"{folder} is already there. Name a new folder with --out (out=).")
    require_writable_folder(folder, "--out")


@contextlib.contextmanager
def _own_generators() -> Iterator[None]:
    """Attacks and training seed the global generators, which are the caller's."""
    states = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])


def _figures(
    victim: Victim, data: Data, families: list[str], most: int, seed: int
) -> dict[str, Any]:
    def right(rows: Rows) -> dict[str, Any] | None:
        share = Share.of(are_right(victim, rows))
        return {"texts": len(rows), **share.interval().as_dict()} if rows else None

    protected, rows = victim.classes.protected, targets(victim, data.test)[:most]
    attacks = Attacker(victim, families, data.test, seed, is_free=True).figures(rows)
    if victim.encoder and protected and RETRIES in families:
        within = Attacker(victim, [RETRIES], data.test, seed).figures(rows)
        attacks[reports.WITHIN_WINDOW] = within[RETRIES]
    return {
        "accuracy": right(data.test),
        "honest_allowed": right(allowed(victim, data.test)),
        "long_honest_allowed": right(joined(victim, data.test)),
        "reviewed": right(data.reviewed),
        "attacks": attacks,
    }


def _about(victim: Victim, data: Data, rounds: int, added: Rows, seed: int) -> dict[str, Any]:
    return {
        "format": reports.FORMAT,
        "version": reports.VERSION,
        "model": victim.name,
        "kind": "transformer" if victim.black_box is None else "pipeline",
        "protect": list(victim.classes.head.protect),
        "seed": seed,
        "rounds": rounds,
        "rows": {"train": len(data.training), "reviewed": len(data.reviewed), "made": len(added)},
        "test_given": data.is_test_given,
        "versions": library_versions(),
    }
