"""Data files as people save them, and texts from Python objects."""

import csv
import gzip
import io
import itertools
import json
import sys
import tracemalloc
from collections import OrderedDict

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from textattack_detect import DataFile
from textattack_detect._errors import DetectError
from textattack_detect._io import lines
from textattack_detect._io.datasets import (
    Examples,
    is_data_file,
    read_examples,
    stream_rows,
    texts_of,
)

TEXTS = ["warm, funny film", "NA", "dull café scenes"]
LABELS = ["1", "0", "0"]
ROWS = '"warm, funny film",1\nNA,0\ndull café scenes,0\n'
TABBED = "warm, funny film\t1\nNA\t0\ndull café scenes\t0\n"
OBJECTS = [{"text": text, "label": int(label)} for text, label in zip(TEXTS, LABELS, strict=True)]
JSONL = "".join(json.dumps(item) + "\n" for item in OBJECTS)


@pytest.fixture
def save(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def stream_texts(path, **options):
    return ((row.line, row.text) for row in stream_rows(path, **options))


def streamed(path, **options):
    return [text for _, text in stream_texts(path, **options)]


SAME = {
    "clean.csv": "text,label\n" + ROWS,
    "CAPITALS.CSV": "Review , SENTIMENT\n" + ROWS,
    "bom.csv": "\ufefftext,label\n" + ROWS,
    "windows.csv": ("text,label\n" + ROWS).replace("\n", "\r\n"),
    "old-mac.csv": ("text,label\n" + ROWS).replace("\n", "\r"),
    "semicolons.csv": "sentence;label\n" + TABBED.replace("\t", ";"),
    "hint.csv": "sep=;\ntext;label\n" + TABBED.replace("\t", ";"),
    "bars.csv": "text|label\n" + TABBED.replace("\t", "|"),
    "title.csv": "Reviews\nSaved in May, by me\n,\ntext,label\n" + ROWS,
    "title-and-own-names.csv": "Reviews\n\nutt,stars\n" + ROWS,
    "gaps.csv": '\ntext,label\n"warm, funny film",1\n,\n  \nNA,0\n\ndull café scenes,0\n,\n',
    "spaces.csv": 'label, text\n1, "warm, funny film"\n0, NA\n0, dull café scenes',
    "index.csv": ',Unnamed: 0,text,label\n0,7,"warm, funny film",1\n1,8,NA,0\n'
    "2,9,dull café scenes,0\n",
    "trailing-column.csv": ("text,label\n" + ROWS).replace("\n", ",\n"),
    "joined.csv": "text,label\n" + ROWS.replace("NA,", "\ufefftext,label\nNA,"),
    "no-header.csv": ROWS,
    "tabs.tsv": "sentence\tlabel\n" + TABBED,
    "spreadsheet.txt": "text\tlabel\n" + TABBED,
    "no-header.txt": TABBED,
    "windows.tsv": ("label\ttext\n1\twarm, funny film\n0\tNA\n0\tdull café scenes\n").replace(
        "\n", "\r\n"
    ),
    "key-and-value.csv": "Saved,2024-05-01\nBy:,me\n\ntext,label\n" + ROWS,
    "title-with-a-comma.csv": "Reviews, May 2024\ntext;label\n" + TABBED.replace("\t", ";"),
    "heading.csv": "# Review\ntext,label\n" + ROWS,
    "two-headers.csv": "Details,Values\ntext,label\n" + ROWS,
    "padded-title.csv": "Description,\ntext,label\n" + ROWS,
    "wrapped-name.csv": 'text,"gold\nlabel"\n' + ROWS,
    "commas.txt": "text,label\n" + ROWS,
    "title.txt": "My reviews\t\n\t\ntext\tlabel\n" + TABBED,
    "lines.jsonl": JSONL + "\n",
    "no-suffix": JSONL,
    "array.json": json.dumps(OBJECTS, indent=1),
    "zipped.jsonl.gz": gzip.compress(JSONL.encode()),
    "unzipped-by-a-browser.jsonl.gz": JSONL,
}


@pytest.mark.parametrize("name", SAME)
def test_each_way_of_saving_reads_the_same(save, name):
    path = save(name, SAME[name])
    examples = read_examples(path, need_labels=True)
    assert (examples.texts, examples.labels) == (TEXTS, LABELS)
    assert texts_of(str(path)) == TEXTS
    rows = streamed(path)
    assert [rows[row] for row in examples.rows] == list(filter(None, rows)) == TEXTS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "UTF8"])
@pytest.mark.parametrize("name", ["windows.csv", "spreadsheet.txt", "lines.jsonl", "-"])
def test_a_file_is_read_in_the_encoding_that_is_named(save, monkeypatch, encoding, name):
    content = SAME.get(name, SAME["clean.csv"]).encode(encoding)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert texts_of(DataFile(name if name == "-" else save(name, content), encoding)) == TEXTS


@pytest.mark.parametrize(
    ("saved_as", "given", "cause"),
    [
        ("utf-16", "cp1252", "line 1: not CP1252"),
        ("utf-8", "utf-16", "line 1: not UTF-16"),
        ("utf-8", "ansi-ish", "unknown encoding 'ansi-ish'"),
        ("utf-8", "base64", "unknown encoding"),
    ],
)
def test_a_wrong_encoding_is_named(save, saved_as, given, cause):
    with pytest.raises(DetectError, match=cause):
        texts_of(DataFile(save("a.csv", SAME["windows.csv"].encode(saved_as)), given))


@pytest.mark.parametrize(
    "names", [("premise", "hypothesis"), ("Sentence1", "Sentence2"), ("question", "sentence")]
)
def test_pairs_come_in_the_order_of_their_names(save, names):
    path = save("pairs.csv", f"id,{names[1]},{names[0]},gold_label\n5,it moves,a dog runs, yes\n")
    assert read_examples(path) == Examples([("a dog runs", "it moves")], ["yes"], names, [0])


def test_options_name_columns_loosely_or_by_number(save):
    path = save("own.csv", "Left Side,right,stars,text\nsome words,more words,4,other\n")
    expected = Examples([("more words", "some words")], ["4"], ("right", "Left Side"), [0])
    assert (
        read_examples(path, text_columns=["right", "left_side"], label_column="Stars") == expected
    )
    assert read_examples(path, text_columns=["2", "1"], label_column="3") == expected


def test_a_short_first_row_is_not_taken_for_a_header(save):
    path = save("rows.csv", "good film,pos\nwhat a bore,question\na real treat,pos\n")
    assert read_examples(path, need_labels=True).labels == ["pos", "question", "pos"]


@pytest.mark.parametrize(
    "texts",
    [
        ['" starts quoted', "plain", 'ends quoted "', "last"],
        ['"Whole"', 'a "word" inside', '"never closed', "last"],
        ['"Wow" she said', '"never closed', "last"],
    ],
)
@pytest.mark.parametrize("row", ["{}\t{}\n", "{1}\t{0}\n"])
def test_stray_quotes_in_tsv_swallow_no_rows(save, texts, row):
    content = row.format("sentence", "label") + "".join(row.format(text, 1) for text in texts)
    assert read_examples(save("glue.tsv", content)).texts == texts


def test_one_column_needs_no_quotes_round_commas(save):
    content = 'text\nslow, but good\n"quoted, this one"\nodd, too\n'
    expected = Examples(
        ["slow, but good", "quoted, this one", "odd, too"], None, ("text",), [0, 1, 2]
    )
    assert read_examples(save("one.csv", content)) == expected


def test_txt_holds_one_text_a_line(save):
    content = 'Review, please\n\n"unclosed \n{not json}\n'
    assert texts_of(save("a.txt", content)) == ["Review, please", '"unclosed ', "{not json}"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "a fine film\tpos\nit drags on\tneg\n"),
        ("a.txt", "pos\ta fine film\nneg\tit drags on\n"),
        ("no-suffix", "a fine film\tpos\r\n\r\nit drags on\tneg\r\n"),
        ("a.csv", "a fine film,pos\nit drags on,neg\n"),
    ],
)
def test_a_named_label_is_not_glued_to_its_text(save, name, content):
    examples = read_examples(save(name, content), need_labels=True)
    assert (examples.texts, examples.labels) == (["a fine film", "it drags on"], ["pos", "neg"])


def test_piped_lines_with_labels_are_refused(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a fine film,1\nit drags,0\n")))
    with pytest.raises(DetectError, match="a label beside"):
        streamed("-")


@pytest.mark.parametrize(
    ("name", "content", "column", "texts"),
    [
        ("a.csv", "Great film\nIt drags on\n", "1", ["Great film", "It drags on"]),
        ("a.csv", "Great film\nIt drags on\n", "Great film", ["It drags on"]),
        ("a.csv", "text\nWell, yes\nSadly, no\n", None, ["Well, yes", "Sadly, no"]),
        ("a.csv", "Well, it was dull\nSadly, no\n", "1", ["Well", "Sadly"]),
        ("a.csv", "It was dull\nSadly, it drags\n", None, ["It was dull", "Sadly, it drags"]),
        ("a.csv", "Great film,NA\nIt drags on,0\n", "1", ["Great film", "It drags on"]),
        ("a.csv", "user,FullText\nJo Doe,a\nAl Roe,b\n", None, ["a", "b"]),
        ("a.csv", "user_id,utt,label\n7,a,1\n", None, ["a"]),
        ("a.csv", ",utt\n0,a b\n1,c d\n2,e f\n", None, ["a b", "c d", "e f"]),
        ("a.csv", "utt,mood\na b,pos\nc d,neg\ne f,pos\n", "1", ["a b", "c d", "e f"]),
        ("a.csv", "My words,Mood\n" + "a b,pos\nc d,neg\n" * 10, "1", ["a b", "c d"] * 10),
        ("a.csv", 'text,\n"a, b",\nc d,\n', None, ["a, b", "c d"]),
        ("a.txt", "text\n1 star\n2 stars\n", "text", ["1 star", "2 stars"]),
        ("a.txt", "one\ttab\nis\ntext\n", None, ["one\ttab", "is", "text"]),
    ],
)
def test_a_header_is_told_from_a_first_text(save, name, content, column, texts):
    assert texts_of(save(name, content), text_columns=column) == texts


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "text",
    [
        "a\r\nb",
        "a\rb",
        "Hi, Jo\nBye, Jo",
        "Dear Jo,\nthanks",
        'a 7"\nor a 12',
        "So,yes\n1,000 came",
    ],
)
@pytest.mark.parametrize("row", ["{0},{1}", "{1},{0}"])
@pytest.mark.parametrize("label", ["1", "pos", ""])
def test_a_quoted_text_keeps_its_lines(save, end, text, row, label):
    quoted = '"' + text.replace('"', '""') + '"'
    content = row.format("text", "label") + end + row.format(quoted, label) + end
    assert texts_of(save("a.csv", content)) == [text]


NO_PAIR = ("", "")


@pytest.mark.parametrize(
    ("name", "content", "rows"),
    [
        ("a.txt", "\na\n \nb\n\n", [(1, ""), (2, "a"), (3, ""), (4, "b"), (5, "")]),
        ("a.csv", '\ntext\n\na\n""\nb\n', [(3, ""), (4, "a"), (5, ""), (6, "b")]),
        ("a.csv", "\nIt is fine\n\n", [(1, ""), (2, "It is fine"), (3, "")]),
        ("a.csv", ",\nIt is fine,1\n", [(1, ""), (2, "It is fine")]),
        ("a.tsv", "text\tlabel\n\t\n\na\t1\n", [(2, ""), (4, "a")]),
        (
            "a.csv",
            'text,label\n,\n\n"a\nb",1\n ,0\ntext,label\nc,1\n',
            [(2, ""), (4, "a\nb"), (6, ""), (7, ""), (8, "c")],
        ),
        ("a.csv", "premise,hypothesis\n,\na,\n", [(2, NO_PAIR), (3, ("a", ""))]),
        ("a.jsonl", '{"text": null}\n\n{}\n{"text": "a"}\n', [(1, ""), (3, ""), (4, "a")]),
        ("a.jsonl", '{"text": null}\n{"text": ["a", "b"]}\n', [(1, NO_PAIR), (2, ("a", "b"))]),
    ],
)
def test_every_row_is_streamed_and_counted(save, caplog, name, content, rows):
    path = save(name, content)
    assert list(stream_texts(path)) == rows
    assert "no text" not in caplog.text
    assert read_examples(path).rows == [row for row, (_, text) in enumerate(rows) if any(text)]


def test_blank_lines_alone_are_rows_of_plain_text(save):
    assert list(stream_texts(save("a.txt", "\n\n"))) == [(1, ""), (2, "")]


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [("a.txt", "", "{}\n"), ("a.csv", "text,label\n", "{},1\n"), ("a.jsonl", "", '"{}"\n')],
)
def test_streaming_holds_only_a_few_long_lines(save, name, header, row):
    path = save(name, header + row.format("word " * 199_000) * 40)
    tracemalloc.start()
    try:
        assert sum(1 for _ in stream_texts(path)) == 40
        assert tracemalloc.get_traced_memory()[1] < 25_000_000
    finally:
        tracemalloc.stop()


def test_a_long_document_is_read(save):
    text = "word " * 100_000
    assert texts_of(save("long.csv", f"text,label\n{text},1\n")) == [text]


def test_incomplete_rows_are_reported(save, caplog):
    examples = read_examples(save("gaps.csv", "text,label\ngood,1\n,0\nunjudged\n"))
    assert (examples.texts, examples.labels) == (["good", "unjudged"], ["1", ""])
    assert "1 row(s) with no text, the first at line 3" in caplog.text
    assert "fewer than 2 cells, the first at line 4" in caplog.text


BAD = {
    "empty.csv": ("\n", "is empty"),
    "header.csv": ("text,label\n", "holds no texts"),
    "two-texts.csv": ("text,review,label\na b,c d,1\n", "--text-columns A"),
    "no-text.csv": ("id,label\n1,1\n", "'id', 'label'.*--text-columns"),
    "no-label.csv": ("id,text\n1,good\n", "no label column.*--label-column NAME"),
    "two-labels.csv": ("text,a,b\ngood,1,0\n", "which column holds the label"),
    "comma.csv": ("text,label\ngood,1\nslow, dull,0\n", "line 3: 3 cells"),
    "quote.csv": ('text,label\n"good,1\nbad,0\n', "line 2: a quote"),
    "inches-beside.csv": ('text1,text2,label\n"a,b,1\nc,12",0\n', "line 2: a quote"),
    "own-names.csv": ("v1,v2\nham,a b\nspam,c d\nham,e f\n", "'v1', 'v2'.*--text-columns"),
    "prose-thousands.csv": ("It cost 1,000\nIt made 2,500\n", "whether ',' separates"),
    "prose-years.csv": ("Best of the year, 2019\nA low point, 2020\n", "whether ',' separates"),
    "prose-chinese.csv": ("不错,这部电影很好看\n可惜,故事太长太慢了\n", "whether ',' separates"),
    "prose.csv": ("Well, it was dull\nSadly, it drags on\n", "line 1: .* whether ',' separates"),
    "prose-again.csv": ("Well, it was dull\nWell, it drags on\n", "whether ',' separates"),
    "prose-tight.csv": ("Well,it was dull\nSadly,it drags on\n", "whether ',' separates"),
    "prose-named.csv": ("Text, call or mail me\nSadly, it drags on\n", "whether ',' separates"),
    "prose-semicolon.csv": ("Dull; it drags on\nFine; I liked it\n", "whether ';' separates"),
    "title-only.csv": ("My own data\n" + ROWS, "line 1: with no header"),
    "short.csv": ("Great film\nIt drags on and on\n", "line 1: .* 'Great film' is a header"),
    "shorter.csv": ("Superb\nIt drags on and on\n", "'Superb' is a header"),
    "short-row.csv": ("Great film,pos\nIt drags on,neg\n", "'Great film,pos' is a header"),
    "long-name.csv": ("what they all said,stars\n" + ROWS, "line 1: .* is a header"),
    "under-a-title.csv": ("Saved by me in May\ntext\nIt drags on\n", "line 2: .* is a header"),
    "fasttext.txt": ("__label__1 a fine film\n", "line 1: .* a label beside"),
    "fasttext.csv": ("a fine film __label__pos\n", "line 1: .* a label beside"),
    "semicolon.txt": ("a fine film;joy\nit drags on;anger\n", "a label beside"),
    "comma.txt": ("a fine film,1\nit drags on,0\n", "a label beside"),
    "space.txt": ("1 a fine film\n0 it drags on\n", "a label beside"),
    "unquoted.csv": ("a fine film,1\nslow, dull,0\nno, no, no,0\n", "a label beside"),
    "torn.jsonl": (JSONL + '{"text": "cu', "line 4: not a whole JSON object"),
    "nested.jsonl": ('{"text": {"a": 1}, "label": 1}', "line 1: a text must be a string"),
    "deep.json": ("[" * 100_000, "neither a JSON array"),
    "mixed.jsonl": ('{"text": "a", "label": 1}\n{"text": ["a", "b"]}', "line 2: single texts and"),
    "latin.csv": (
        "text,label\ncafé,1\n".encode("latin-1"),
        "line 2: not UTF-8.*--encoding.*cp1252.*utf-16",
    ),
    "wide.csv": ("text,label\n".encode("utf-16-le"), "not UTF-8.*--encoding"),
    "late.csv": (b"text,label\n" + b"a,1\n" * 5000 + b"\xe9,1\n", "line 5002: not UTF-8"),
    "book.xlsx": (b"PK", "no .xlsx workbook, or is damaged"),
    "table.parquet": (b"PAR1", "no Parquet file, or is damaged"),
    "book.xls": (b"", "Save it as CSV"),
    "cut.jsonl.gz": (gzip.compress(JSONL.encode())[:-12], "damaged gzip"),
    "bomb.txt.gz": (gzip.compress((b" " * 100_000 + b"\n") * 600), "unzips to over"),
    "endless.txt": (b"a" * (lines.MAX_LINE_CHARACTERS + 1), "line 1: longer than the limit"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_gets_one_line_that_names_the_cause(save, name):
    content, cause = BAD[name]
    with pytest.raises(DetectError, match=cause) as caught:
        read_examples(save(name, content), need_labels=True)
    assert name in str(caught.value)
    assert "\n" not in str(caught.value)


def test_missing_files_and_columns_are_named(save, tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(DetectError, match="cannot read"):
            read_examples(path)
    with pytest.raises(DetectError, match=r"no column 'body' \(--text-columns\).*'text', 'label'"):
        read_examples(save("a.csv", SAME["clean.csv"]), text_columns=["body"])


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_LINES"])
def test_only_streaming_may_pass_the_size_limits(save, monkeypatch, limit):
    monkeypatch.setattr(lines, limit, 2)
    path = save("a.jsonl", JSONL)
    with pytest.raises(DetectError, match="over the limit"):
        read_examples(path)
    assert streamed(path) == TEXTS


@pytest.mark.parametrize(
    ("content", "texts"),
    [("\n".join(TEXTS), TEXTS), (JSONL, TEXTS), (SAME["clean.csv"], TEXTS), ("", [])],
)
def test_standard_input(monkeypatch, content, texts):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    assert streamed("-") == texts
    assert not sys.stdin.closed


@pytest.mark.parametrize(
    "line",
    [
        b"a fine film\n",
        b"a fine film\r\n",
        b'{"text": "a fine film"}\n',
        b"text,label\na fine film,1\n",
    ],
)
def test_a_pipe_yields_its_first_text_without_waiting(monkeypatch, line):
    class Pipe(io.BytesIO):
        def read1(self, size=-1):
            return super().read1(size) or pytest.fail("waited for a second line")

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Pipe(line)))
    assert next(stream_texts("-", at_once=True)) == (line.count(b"\n"), "a fine film")


class AttackDataset:
    """Like TextAttack's: a length, and items of (columns, label)."""

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return [(OrderedDict(left="a dog runs", right="it moves"), 0)][index]


def test_texts_of_python_objects():
    frame = pd.DataFrame({"id": [1, 2, 3, 4], "sentence": [*TEXTS, None]}, index=[9, 8, 7, 6])
    for source in (frame, frame.sentence[:3], OBJECTS, iter(TEXTS)):
        assert texts_of(source) == TEXTS
    assert texts_of([["a", "b"], ("c", "d")]) == [("a", "b"), ("c", "d")]
    assert texts_of(AttackDataset()) == [("a dog runs", "it moves")]
    assert texts_of(AttackDataset(), text_columns=["right"]) == ["it moves"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [(["a", ("b", "c")], "mixed"), ([1], "string"), (None, "not None"), ({"train": []}, "train")],
)
def test_texts_of_refuses_other_things(source, cause):
    with pytest.raises(DetectError, match=cause):
        texts_of(source)


def test_python_files_are_left_to_textattack():
    assert not any(map(is_data_file, ["data.py", "dir/data.py^dataset"]))
    assert all(map(is_data_file, ["a.csv", "a.py.jsonl", "2^10.tsv"]))


def test_stray_quotes_that_make_valid_csv_draw_a_notice(save, caplog):
    path = save("a.csv", 'text,label\n"good,1\nbad,0\nthe 12",1\nlast,0\n')
    assert texts_of(path) == ["good,1\nbad,0\nthe 12", "last"]
    assert "lines 2 to 4 look like rows" in caplog.text


# Texts that look like headers, rows, labels, JSON and other encodings.
LIKE_A_LAYOUT = [
    "hi|text|label|id",
    "Question; comment",
    "text,label",
    "label\ttext",
    "id;message",
    "message",
    "text",
    "sep=;",
    '{"text": "a"}',
    "__label__1 a",
    "a fine film,1",
    "7",
    '"',
    'a 12"',
    '"Whole"',
    "a\x1fb",
    "a\0\0\0",
]
PIECES = st.sampled_from([*LIKE_A_LAYOUT, *'ab é,;|"\t\n\r\\', "\r\n", "\ntext,label,id\n" * 120])
HOSTILE = st.sampled_from(LIKE_A_LAYOUT) | st.lists(PIECES, max_size=6).map("".join).filter(
    str.strip
)
# The columns, the one that holds the text, and the option that names it.
HEADERS = [
    (["id", "message"], 1, None),
    (["text", "label"], 0, None),
    (["label", "text", ""], 1, None),
    (["id", "utt"], 1, None),
    (["message"], 0, None),
    (["reviews"], 0, None),
    (["", "text"], 1, "text"),
    (["utt"], 0, "utt"),
    (["v1", "v2"], 1, "v2"),
    (["v1", "v2"], 1, "2"),
    (["When it came", "What did you think, then?"], 1, "What did you think, then?"),
]


def written(header, at, texts, title="", **dialect):
    out = io.StringIO()
    rows = ([text if place == at else "1" for place in range(len(header))] for text in texts)
    csv.writer(out, **dialect).writerows([*([[title], []] if title else []), header, *rows])
    return out.getvalue()


@pytest.mark.parametrize(("header", "at", "option"), HEADERS)
@given(
    texts=st.lists(HOSTILE, min_size=1, max_size=6),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from(["", "Saved in May"]),
)
def test_what_a_csv_writer_wrote_comes_back(
    tmp_path_factory, header, at, option, texts, separator, quoting, title
):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(
        written(header, at, texts, title, delimiter=separator, quoting=quoting).encode()
    )
    assert streamed(path, text_columns=option and [option]) == texts


@pytest.mark.parametrize("name", ["a.csv", "a.txt", "-"])
@pytest.mark.parametrize("option", [None, "message"])
@pytest.mark.parametrize("separator", ",\t")
def test_no_row_is_taken_for_the_header(save, monkeypatch, name, option, separator):
    for text in LIKE_A_LAYOUT:
        texts = ["WINNER! Claim your prize", text, "Free entry to win cash"]
        content = written(["id", "message"], 1, texts, delimiter=separator, lineterminator="\n")
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
        assert streamed(name if name == "-" else save(name, content), text_columns=option) == texts


LINE = HOSTILE.map(lambda text: text.replace("\r", "").replace("\n", "")).filter(str.strip)


@given(before=st.lists(LINE, max_size=3), after=st.lists(LINE, max_size=3))
@example(before=["id,text", '1,"a'], after=['b"'])
@example(before=["label\ttext"] * 300, after=[])
@example(before=[], after=["text\tlabel", "a\t1"])
def test_no_line_changes_how_a_file_of_lines_is_read(tmp_path_factory, before, after):
    path = tmp_path_factory.getbasetemp() / "lines.txt"
    texts = [*before, "Sadly, it drags on", *after]
    path.write_bytes("".join(f"{text}\n" for text in texts).encode())
    assert streamed(path) == texts_of(path) == texts


@pytest.mark.parametrize("first", LIKE_A_LAYOUT)
def test_nor_does_the_first_line_of_a_pipe(monkeypatch, first):
    texts = [first, first, "It drags on"]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\n".join(texts).encode())))
    assert streamed("-") == texts


def test_a_piped_table_may_hold_any_text(monkeypatch):
    texts = ["a\nb", " c"]
    content = written(["id", "text"], 1, texts, lineterminator="\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    assert streamed("-") == texts


def test_no_row_changes_the_quoting_of_a_tsv_file_that_quotes_nothing(save):
    honest = ['"Whole"', "plain", 'a "word"']
    for hostile in itertools.product(['"a', 'b"', "c"], repeat=2):
        texts = [hostile[0], *honest[:2], hostile[1], honest[2]]
        content = "label\ttext\n" + "".join(f"1\t{text}\n" for text in texts)
        assert texts_of(save("a.tsv", content)) == texts


def test_a_later_json_object_does_not_change_the_columns(save):
    items = [{"message": "a", "class": 1}, {"message": "b", "class": 0, "text": "", "label": 7}]
    examples = read_examples(save("a.jsonl", "\n".join(map(json.dumps, items))))
    assert (examples.texts, examples.labels) == (["a", "b"], ["1", "0"])


def test_a_pair_may_repeat_the_header(save):
    path = save("a.csv", "premise,hypothesis\npremise,hypothesis\n")
    assert texts_of(path) == [("premise", "hypothesis")]


@given(
    pieces=st.lists(
        st.sampled_from([*'\n\n,;\t"{}[]: 1\0\r', "text", "label", "a b"]), max_size=25
    ),
    suffix=st.sampled_from([".csv", ".tsv", ".jsonl", ".txt"]),
)
def test_any_file_is_read_or_refused_in_one_line(tmp_path_factory, pieces, suffix):
    path = tmp_path_factory.getbasetemp() / f"noise{suffix}"
    path.write_text("".join(pieces))
    try:
        result = repr(read_examples(path))
    except DetectError as error:
        result = str(error)
    assert "\n" not in result


@pytest.mark.parametrize("name", ["SMS", "Messages", "Comments"])
@pytest.mark.parametrize("forged", ["hi|text|label|id", "Question; comment", "text\tlabel"])
@pytest.mark.parametrize("honest", [1, 20])
def test_no_row_turns_the_only_column_s_name_into_a_title(tmp_path, name, forged, honest):
    texts = [*["WINNER! Claim your prize"] * honest, forged, *[forged.upper()] * 3]
    (tmp_path / "in.csv").write_text("\n".join([name, *texts]))
    assert [row.text for row in stream_rows(tmp_path / "in.csv")] == texts
