"""Data and logs as Parquet files and .xlsx workbooks."""

import datetime
import re
import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textattack_detect import DataFile, DetectError, read_log
from textattack_detect._io import binary_tables, lines
from textattack_detect._io.datasets import read_examples, stream_rows, texts_of

TEXTS = ["warm, funny\nfilm", "NA", "=dull café scenes"]
HEADER = ["text", "label"]
ROWS = [[text, label] for text, label in zip(TEXTS, [1, 0.0, 0], strict=True)]


def workbook(path, hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def rewritten(path, old, new):
    """With a change to the first sheet that openpyxl would not make."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    name = "xl/worksheets/sheet1.xml"
    parts[name], count = re.subn(old, new, parts[name])
    assert count == 1
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


SAME = {
    "plain": {"Data": [HEADER, *ROWS]},
    "titled": {"Data": [["Reviews"], [], HEADER, *ROWS]},
    "dated": {"Data": [["Saved", datetime.date(2024, 5, 1)], [], HEADER, *ROWS]},
    "gaps": {"Data": [[], HEADER, ROWS[0], [], [None, None], *ROWS[1:], [None] * 9]},
    "indented": {"Data": [[None, *row] for row in [["My data"], HEADER, *ROWS]]},
    "side note": {"Data": [HEADER, [*ROWS[0], None, "check this"], *ROWS[1:]]},
    "no header": {"Data": ROWS},
    "other sheets": {"Notes": [["Saved in May"]], "Empty": [], "Data": [HEADER, *ROWS]},
    "hidden sheet": {"Data": [HEADER, *ROWS], "Old": [HEADER, ["a", 1]], "hidden": ["Old"]},
}


@pytest.mark.parametrize("kind", SAME)
def test_each_way_of_keeping_a_workbook_reads_the_same(tmp_path, kind):
    examples = read_examples(workbook(tmp_path / "a.XLSX", **SAME[kind]), need_labels=True)
    assert (examples.texts, examples.labels) == (TEXTS, ["1", "0", "0"])


def test_cells_are_read_as_the_spreadsheet_shows_them(tmp_path):
    rows = [["day", "text"], [datetime.date(2024, 5, 1), 42.0], [], [True, "a_x000D_"], [1, "=A1"]]
    path = rewritten(workbook(tmp_path / "a.xlsx", Data=rows), b"</f>.*?</c>", b"</f><v>7</v></c>")
    found = [(row.line, row.cells["day"], row.text) for row in stream_rows(path)]
    assert found == [(2, "2024-05-01", "42"), (3, "", ""), (4, "True", "a\r"), (5, "1", "7")]


def test_of_several_tables_one_must_be_named(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Train=[HEADER, ["a", 1]], Test=[HEADER, ["b", 1]])
    with pytest.raises(DetectError, match=r"'Train', 'Test'.*--sheet"):
        texts_of(path)
    with pytest.raises(DetectError, match=r"no sheet 'dev'.*'Train', 'Test'"):
        texts_of(DataFile(path, sheet="dev"))
    assert texts_of(DataFile(path, sheet="test")) == ["b"]


@settings(max_examples=15)
@given(
    texts=st.lists(
        st.sampled_from(["text", "text,label", "id|text", 'a "b', "a\nb", " a ", "=1+1", "sep=;"]),
        min_size=1,
        max_size=4,
    ),
    others=st.sampled_from([{}, {"label": 1}]),
)
def test_what_pandas_wrote_comes_back(tmp_path_factory, texts, others):
    frame, folder = pd.DataFrame({"text": texts, **others}), tmp_path_factory.getbasetemp()
    frame.to_excel(folder / "a.xlsx", index=False)
    frame.to_parquet(folder / "a.parquet")
    assert texts_of(folder / "a.xlsx") == texts_of(folder / "a.parquet") == texts


def test_parquet_has_pairs_gaps_and_an_index(tmp_path):
    cells = {"premise": [b"a", None], "hypothesis": ["b", "c"], "label": [2, None]}
    pd.DataFrame(cells, index=[7, 3]).to_parquet(tmp_path / "a.parquet")
    examples = read_examples(tmp_path / "a.parquet", need_labels=True)
    assert (examples.texts, examples.labels) == ([("a", "b"), ("", "c")], ["2.0", ""])


@pytest.mark.parametrize(("suffix", "write"), [("xlsx", "to_excel"), ("parquet", "to_parquet")])
def test_a_log_reads_as_its_csv_does(tmp_path, suffix, write):
    cells = {"original_text": "a [[b]]", "perturbed_text": "a [[c]]", "label": 1.0}
    frame = pd.DataFrame(cells | {"num_queries": [1200, None], "Attack_Success": [True, False]})
    frame.to_csv(tmp_path / "log.csv")
    getattr(frame, write)(tmp_path / f"log.{suffix}")
    log = read_log(tmp_path / f"log.{suffix}")
    assert log == read_log(tmp_path / "log.csv")
    assert [(r.outcome, r.queries) for r in log] == [("successful", 1200), ("failed", None)]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"<sheetData>", b"<sheetData>" + b" " * 20_000_000, "unzips to over"),
        (b'<row r="2"', b'<row r="2000000000"', "over a workbook's limit"),
        (b'<row r="2"><c r="A2"', b'<row r="9000"><c r="XFD9000"/><c r="XFD9000"', "limit"),
        (b"<worksheet", b'<!DOCTYPE a [<!ENTITY a "aaaa">]><worksheet', "is damaged"),
    ],
    ids=["packed", "far row", "far column", "entities"],
)
def test_a_small_workbook_that_would_fill_the_memory_is_refused(
    tmp_path, monkeypatch, old, new, cause
):
    monkeypatch.setattr(binary_tables, "_SHEET_ROWS", 10_000)
    path = rewritten(workbook(tmp_path / "a.xlsx", Data=[["text"], ["a"]]), old, new)
    with pytest.raises(DetectError, match=cause):
        texts_of(path)


def test_so_is_such_a_parquet_file(tmp_path, monkeypatch):
    path = tmp_path / "a.parquet"
    pd.DataFrame({"text": [" " * 20_000_000]}).to_parquet(path, compression="zstd")
    with pytest.raises(DetectError, match="unzips to over"):
        texts_of(path)
    monkeypatch.setattr(lines, "MAX_FILE_BYTES", 100_000)
    pd.DataFrame({"text": ["word " * 200] * 1000}).to_parquet(path)
    with pytest.raises(DetectError, match="over the limit"):
        texts_of(path)
