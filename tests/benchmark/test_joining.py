"""A detector joins published results, from any copy of their data."""

import json
import random
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import tiny_suites
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from tiny_classifiers import SAMPLE, TEXTS
from tiny_suites import OWN, result

from textattack_detect import Batch
from textattack_detect._benchmark import stored_scores, stored_texts
from textattack_detect._benchmark.stored_texts import by_hash, letters_of, rebuilt, stored
from textattack_detect._cli import main
from textattack_detect._reports.leaderboard.results import read_suites

PADDING = "[tasks.reviews.attacks.padded]\nrecipe = 'padding'\nsuccesses = 12\n"
TASK = "reviews/seed-0"


@pytest.fixture(scope="module")
def published(models, tmp_path_factory):
    """A whole run, with `length` among its rows, and what its jobs were given."""
    folder = tmp_path_factory.mktemp("published")
    (folder / "mine.py").write_text(OWN)
    detectors = '["softmax", "lid", "mine.py:Length"]'
    jobs = tiny_suites.run(folder, tiny_suites.suite(models, "", "controls = 20", detectors))
    shutil.rmtree(folder / "work")
    return folder, jobs[-1].data


def copy_of(folder, texts, name="copy.csv"):
    """Shuffled, in lower case, with other spacing and no labels."""
    rows = [text.lower().replace(",", " ,").replace('"', "").replace(" ", "  ") for text in texts]
    random.Random(0).shuffle(rows)
    (folder / "data").mkdir(exist_ok=True)
    (folder / "data" / name).write_text("\n".join(["id;Body", *(f'1;"{row}"' for row in rows)]))
    return folder / "data"


def join(source, folder, *options, detector="Length"):
    (folder / "own.py").write_text(OWN.replace("Length", detector))
    given = [
        f"--out={folder}/out",
        f"--beside={source}/out",
        f"--detector={folder}/own.py:{detector}",
    ]
    main(["benchmark", f"{source}/tiny.toml", *given, *options])


def test_another_copy_repeats_the_published_figures(published, tmp_path, capsys):
    folder, _ = published
    join(folder, tmp_path, f"--data={copy_of(tmp_path, TEXTS)}", "--controls")
    printed = capsys.readouterr()
    assert "60 of 60 calibration texts" in printed.err
    assert "attacks in copy.csv." in printed.err
    assert "%, as published." in printed.err
    assert "length minus each other detector" in printed.out
    theirs = result(folder, "detectors/length.json")
    for name in ("length", "length-published"):
        own = result(tmp_path, f"detectors/{name}.json")
        assert [own[k] for k in ("cells", "controls")] == [theirs[k] for k in ("cells", "controls")]
    assert not (tmp_path / "out/tiny" / TASK / "attacks").exists()
    assert "Not ranked" not in printed.out


def test_with_no_data_option_the_suite_s_own_sources_serve(published, tmp_path, capsys):
    join(published[0], tmp_path, detector="Other")
    assert f"in {SAMPLE.name}." in capsys.readouterr().err
    assert "controls" not in result(tmp_path, "detectors/other.json")
    written = (path := tmp_path / "out/tiny" / TASK / "detectors/other.json").stat().st_mtime_ns
    join(published[0], tmp_path, detector="Other")
    assert path.stat().st_mtime_ns == written


def test_a_later_run_keeps_an_earlier_row_of_a_published_name(published, tmp_path):
    join(published[0], tmp_path)
    join(published[0], tmp_path, detector="Other")
    assert "published" not in result(tmp_path, "detectors/length.json")
    names = {"softmax", "lid", "length", "length-published", "other"}
    assert read_suites(tmp_path / "out")[0].detectors.keys() == names


def test_a_partial_copy_compares_all_rows_on_what_it_has(published, victim, tmp_path, capsys):
    folder, data = published
    sample = tiny_suites.samples_of(data)["greedy"]
    lost = {*sample.originals[:5], *sample.clean[-7:], *data.splits.fit[:9]}
    join(folder, tmp_path, f"--data={copy_of(tmp_path, set(TEXTS) - lost)}/copy.csv")
    clean = [text for text in sample.clean if text not in lost]
    attacks = [a for a, b in zip(sample.attacks, sample.originals, strict=True) if b not in lost]
    assert 10 <= len(attacks) < len(sample.attacks)
    cell = result(tmp_path, "task.json")["cells"]["greedy"]
    assert (cell["clean"], cell["attacks"]) == (len(clean), len(attacks))
    scores = {
        "softmax": -victim.probabilities(clean + attacks).max(axis=1),
        "length": list(map(len, clean + attacks)),
    }
    for name, own in scores.items():
        area = roc_auc_score([0] * len(clean) + [1] * len(attacks), own)
        found = result(tmp_path, f"detectors/{name}.json")["cells"]["greedy"]["default"]
        assert found["auroc"][0] == pytest.approx(area, abs=1e-4)
    assert "were found. All rows have the same test texts." in capsys.readouterr().out


def test_texts_that_the_victim_answers_otherwise_are_left_out(published, tmp_path, caplog):
    source = shutil.copytree(published[0], tmp_path / "source")
    texts = stored_texts.read(source / "out/tiny" / TASK)
    for path in (source / "out").rglob("detectors/*.json"):
        arrays = stored_scores.read(path, texts.key)
        arrays["victim_sides"][texts.layout.cells["stock"].attacks[:3]] ^= 1
        stored_scores.save(path, texts.key, arrays)
    join(source, tmp_path)
    assert "answers 3 of" in caplog.text
    assert result(tmp_path, "task.json")["cells"]["stock"]["attacks"] == 17


def test_a_tuned_filter_and_padding_are_rebuilt_and_leave_no_text(tmp_path, capsys):
    task = "protect = 0\nmodels.filter = { base = 'tf-idf' }"
    models = SimpleNamespace(victim="@filter")
    text = tiny_suites.suite(models, "", task, '["softmax"]').partition("[tasks.reviews.attacks")[0]
    data = tiny_suites.run(source := tmp_path / "source", text + PADDING)[-1].data
    texts = stored_texts.read(source / "out/tiny" / TASK)
    assert [rebuilt(text, by_hash(TEXTS)) for text in texts.texts] == list(data.texts.values())
    spelt = [p for text in texts.texts for _, pieces in text for p in pieces if isinstance(p, str)]
    corpus = " ".join(map(letters_of, TEXTS))
    assert not [own for own in spelt for n in range(len(own) - 24) if own[n : n + 25] in corpus]
    assert any(len(pieces) > 1 and len(pieces[-1]) == 1 for ((_, pieces),) in texts.texts)
    join(source, tmp_path, f"--data={copy_of(tmp_path, TEXTS)}")
    assert "%, as published." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--data={folder}/data"], r"found \d+ of 330 reference.*too few.*reviews.tsv"),
        (["--data={folder}/absent"], "no such file or folder"),
        (["--attacks-only"], "--beside needs --detector"),
        (["--beside={folder}/data"], "holds no scores"),
        (["--beside={folder}/absent"], "--beside: no such folder"),
        (["--out={source}/out"], "holds a whole run, which would be lost"),
        (["--detector=lidd"], "unknown detector 'lidd'"),
    ],
)
def test_a_fault_is_named_and_writes_no_result(published, tmp_path, options, message):
    copy_of(tmp_path, TEXTS[:30])
    with pytest.raises(SystemExit, match=message):
        join(
            published[0],
            tmp_path,
            *(o.format(folder=tmp_path, source=published[0]) for o in options),
        )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["texts.json.gz", "detectors/lid.npz"])
def test_a_damaged_file_is_named(published, tmp_path, name):
    source = shutil.copytree(published[0], tmp_path / "source")
    path = source / "out/tiny" / TASK / name
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(SystemExit, match=f"cannot read .*{name}"):
        join(source, tmp_path)


def test_every_figure_is_made_again_from_the_scores(published, tmp_path):
    folder = shutil.copytree(published[0] / "out/tiny" / TASK, tmp_path / "task")
    before = {path: json.loads(path.read_bytes()) for path in folder.glob("detectors/*.json")}
    for path, content in before.items():
        path.write_text(json.dumps(content | dict.fromkeys(("cells", "accuracy", "controls"))))
    stored_scores.remake_figures(folder)
    assert {path: json.loads(path.read_bytes()) for path in before} == before
    assert len(before) == 3


def test_a_row_that_lacks_a_cell_keeps_its_other_figures(published, tmp_path):
    folder = shutil.copytree(published[0] / "out/tiny" / TASK, tmp_path / "task")
    path, texts = folder / "detectors/softmax.json", stored_texts.read(folder)
    cells, arrays = json.loads(path.read_bytes())["cells"], stored_scores.read(path, texts.key)
    lacking, *others = cells
    elsewhere = {place for name in others for place in texts.layout.cells[name].places}
    arrays["scores"][list(set(texts.layout.cells[lacking].attacks) - elsewhere)] = float("nan")
    stored_scores.save(path, texts.key, arrays)
    stored_scores.remake_figures(folder)
    assert others
    assert json.loads(path.read_bytes())["cells"] == {name: cells[name] for name in others}


def test_only_the_named_detectors_score_the_controls(published, models, tmp_path):
    source = shutil.copytree(published[0], tmp_path / "source")
    text = tiny_suites.suite(models, "controls_for = ['LID']", "controls = 20")
    assert [job.name for job in tiny_suites.run(source, text)] == ["softmax"]
    assert "controls" not in result(source, "detectors/softmax.json")
    tiny_suites.run(source, None, "--controls")
    assert len(result(source, "detectors/softmax.json")["controls"]) == 7


STRINGS = st.lists(
    st.text(max_size=6) | st.sampled_from(["-LRB-", "<br />", "&amp;", "Maße", "İx", "ΟΔΟΣ", "X"])
).map("".join)


@settings(derandomize=True, max_examples=300)
@given(STRINGS, STRINGS, STRINGS)
def test_any_text_is_rebuilt_exactly_from_any_form_of_its_sources(original, filler, added):
    copy = by_hash([f" {original.lower()}\t", filler.casefold()])
    assert rebuilt(stored(original), copy) == original
    attack = f"{original[:-2].upper()}{added} {filler}", original[3:]
    assert rebuilt(stored(attack, original, [letters_of(filler)]), copy) == attack
    assert rebuilt(stored(original), {}) == (None if letters_of(original) else original)


def test_a_stored_control_spells_only_what_was_added():
    clean = ["A short one.", "The longest review of them all has many words in it."]
    edited = [f"<P STYLE=COLOUR>{text.upper()}</P>" for text in clean]
    for text, own in stored_texts.edited_copies(edited, clean).items():
        assert rebuilt(own, by_hash(clean)) == text
        assert [piece for piece in own[0][1] if isinstance(piece, str)] == ["pstylecolour", "p"]


def test_a_feature_is_computed_once_for_each_text(victim):
    asked = []

    def confidences(batch):
        asked.extend(batch.texts)
        return batch.probabilities.max(axis=1)

    batch = Batch(TEXTS[:40], victim)
    assert np.allclose(batch.per_text("own", confidences), batch.probabilities.max(axis=1))
    batch.of(TEXTS[30:45]).per_text("own", confidences)
    assert asked == TEXTS[:45]
