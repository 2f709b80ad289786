"""Attack logs: ours, and each layout that TextAttack and its users have written."""

import csv
import dataclasses
import gzip
import io
import json
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from textattack_detect._errors import DetectError
from textattack_detect._io.log_markup import AS_TEXT, escaped_characters
from textattack_detect._io.logs import read_log
from textattack_detect._io.records import AttackRecord, for_victim_of, to_line
from textattack_detect._io.stock_logs import is_log_syntax
from textattack_detect._text import MAX_TEXT_CHARACTERS, fields

STYLES = {
    "file": ("[[{}]]", "[[[[{}]]]]"),
    "ansi": ("\x1b[92m{}\x1b[0m", "\x1b[1m\x1b[4m{}\x1b[0m\x1b[0m"),
    "html": (
        "<font color = green>{}</font>",
        "<font color = bold><font color = underline>{}</font></font>",
    ),
    "plain": ("{}", "{}"),
}
HEADER = "original_text,perturbed_text,original_output,perturbed_output,ground_truth_output,"
STOCK = HEADER + 'num_queries,result_type\n"a [[warm]], fine film","a [[wram]], fine film",'
STOCK += "1,0,1,12,Successful\nNA,NA,0,0,1,1,Skipped\n"
FOOLED = AttackRecord(
    original="a warm, fine film",
    perturbed="a wram, fine film",
    outcome="successful",
    label=1,
    original_prediction=1,
    perturbed_prediction=0,
    queries=12,
)
SKIPPED = dataclasses.replace(
    FOOLED, original="NA", perturbed="NA", outcome="skipped", original_prediction=0, queries=1
)


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="log.csv"):
        data = content.encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return read_log(tmp_path / name)

    return write_and_read


def table(*rows, header=("original_text", "perturbed_text", "result_type"), **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows([header, *rows])
    return out.getvalue()


def heading(number):
    return f"{'-' * 45} Result {number} {'-' * 45}\n"


def texts(log):
    return [(record.original, record.perturbed) for record in log]


NAMES, *CELLS = csv.reader(io.StringIO(STOCK))
FLOATS = re.sub(r"(?<=,)(\d+)(?=,)", r"\1.0", STOCK)
SAME = {
    "stock.csv": STOCK,
    "stock.csv.gz": STOCK,
    "named.txt": STOCK,
    "floats.csv": FLOATS,
    "reordered.csv": table(*(row[::-1] for row in CELLS), header=NAMES[::-1]),
    "indexed.csv": table(*([0, *row, "x"] for row in CELLS), header=["", *NAMES, "note"]),
    "excel.csv": "\ufeffMy run\r\n\r\n" + table(*CELLS, [], header=NAMES, delimiter=";"),
    "typed.tsv": table(*CELLS, header=[n.replace("_", " ").title() for n in NAMES], delimiter="\t"),
    "joined.csv": table(CELLS[0], NAMES[::-1], CELLS[1][::-1], header=NAMES),
    "exported.jsonl": "\n".join(json.dumps(dict(zip(NAMES, row, strict=True))) for row in CELLS),
    "no-outcome.csv": table(*(row[:-1] for row in CELLS), header=NAMES[:-1]),
}


@pytest.mark.parametrize("name", SAME)
def test_each_way_of_saving_a_csv_log_reads_the_same(read, name):
    assert read(SAME[name], name) == [FOOLED, SKIPPED]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("separator", ["<SPLIT>", ">>>>"])
@pytest.mark.parametrize("names", [("Premise", "Hypothesis"), ("Claim", "Source_text")])
def test_pairs_lose_their_marks_and_column_names(read, style, separator, names):
    word, name = STYLES[style]
    first, second = map(name.format, names)
    row = [f"{first}: [a]<SPLIT>b{separator}{second}: [{word.format(w)}]" for w in ("big", "bgi")]
    log = read(table(*[[*row, "Failed"]] * 2))
    assert texts(log) == [(("[a]\nb", "[big]"), ("[a]\nb", "[bgi]"))] * 2


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        (
            ("[[wiki]] is [[good]]", "[[wiki]] is [[godo]]"),
            ("[[wiki]] is good", "[[wiki]] is godo"),
        ),
        (("[[wiki]] is good", "[[wiki]] is godo"), None),
        (("a [[good]] film", "[[so]] a film"), ("a good film", "so a film")),
        (('<font color="red">hi</font>', '<font color="red">ho</font>'), None),
        (("wow >>>> good >>>>", "wow >>>> godo >>>>"), None),
        (("To: a<SPLIT>Re: [[b]]", "To: a<SPLIT>Re: [[c]]"), ("To: a\nRe: b", "To: a\nRe: c")),
        (("_x001B_[92mgood_x001B_[0m", "\x1b[38:5:52mgodo\x1b[0m"), ("good", "godo")),
        (("Premise: a<SPLIT>Hypothesis: b", "c<SPLIT>d"), (("a", "b"), ("c", "d"))),
    ],
)
def test_only_what_the_logger_added_is_removed(read, printed, expected):
    assert texts(read(table(*[[*printed, "Successful"]] * 2))) == [expected or printed] * 2


def test_brackets_that_may_be_the_texts_own_draw_a_notice(read, caplog):
    read(table(["[[main page]] is [[good]]", "[[main page]] [[now]] is [[godo]]", "Failed"]))
    assert "may belong to the text" in caplog.text


@pytest.mark.parametrize("column", ["success", "Attack_Success", "Is Successful"])
@pytest.mark.parametrize(
    "cells",
    [("True", "False"), ("1.0", "0.0"), ("yes", "NO"), ("WAHR", "FALSCH"), ("Success", "Failed")],
)
def test_a_column_of_truth_values_gives_the_outcomes(read, column, cells):
    rows = [["a", "b", cells[0]], ["a", "b", cells[1]], ["a", "", cells[1]], ["a", "b", ""]]
    log = read(table(*rows, header=[*NAMES[:2], column]))
    assert [record.outcome for record in log] == ["successful", "failed", "failed", "unknown"]


def test_a_text_that_the_model_got_wrong_is_skipped_whatever_the_truth_value(read):
    header = [*NAMES[:2], "original_output", "label", "success"]
    assert read(table(["a", "a", 0, 1, False], header=header))[0].outcome == "skipped"


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_textfooler_s_own_logs(read, end):
    single = (
        "orig sent (1):\ta [[warm]] film\nadv sent (0):\ttext,label,result\n\norig sent (0):\tcut"
    )
    log = read(single.replace("\n", end), "adversaries.txt")
    expected = dataclasses.replace(
        FOOLED, original="a [[warm]] film", perturbed="text,label,result", queries=None
    )
    assert (log, log.other_lines) == ([expected], [4])
    pair = "orig premise:\ta\norig hypothesis (neutral):\tb\nadv hypothesis (entailment):\tc\n\n"
    log = read(pair.replace("\n", end) * 2, "adversaries.txt")
    assert (
        log == [AttackRecord(original=("a", "b"), perturbed=("a", "c"), outcome="successful")] * 2
    )


def test_unnamed_pairs_are_pairs_for_a_victim_of_pairs_whatever_another_row_holds(read):
    log = read(table(["a<SPLIT>[[b]]", "a<SPLIT>[[c]]", "Successful"], ["d", "d", "Skipped"]))
    assert texts(for_victim_of(("", ""), log))[0] == (("a", "b"), ("a", "c"))
    assert texts(for_victim_of("", log))[0] == ("a\nb", "a\nc")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_log_in_another_encoding(tmp_path, encoding):
    (path := tmp_path / "log.csv").write_text(STOCK.replace("fine", "café"), encoding)
    with pytest.raises(DetectError, match="--encoding"):
        read_log(path)
    assert read_log(path, encoding=encoding)[0].perturbed == "a wram, café film"


def test_early_layouts(read):
    header = ("original_output", "original_text", "perturbed_output", "perturbed_text")
    rows = [0.0, "a\n\n[[b]]", 1.0, "a\n\n[[c]]"], [2.0, "d\n\ne", 2.0, "d\n\ne"]
    log = read(table(*rows, header=header))
    assert texts(log) == [(("a", "b"), ("a", "c")), (("d", "e"), ("d", "e"))]
    assert [record.outcome for record in log] == ["successful", "failed"]
    (record,) = read(",label_1,label_2,passage_1,passage_2\n0,0.0,1.0,dull,drab\n")
    assert (record.original, record.perturbed, record.outcome) == ("dull", "drab", "successful")


def test_outcomes_are_derived_or_called_unknown(read, caplog):
    log = read(HEADER + "result_type\na,b,1,0,1,Maximized\na,b,1,1,1,Maximized\na,b,0.2,0.7,,\n")
    assert [record.outcome for record in log] == ["successful", "failed", "unknown"]
    assert "derived the outcome of 2 row(s)" in caplog.text
    assert "1 row(s) cannot be known" in caplog.text


@pytest.mark.parametrize("count", [1, 3])
def test_arrows_in_a_text_do_not_make_it_a_pair(read, count):
    rows = [(f"see {n} >>>> good", f"see {n} >>>> godo") for n in range(count)]
    assert texts(read(table(*([*row, "Successful"] for row in rows)))) == rows


def test_nor_do_two_paragraphs_in_a_log_of_one_row(read):
    row = ("a\n\nb", "a\n\nc")
    assert texts(read(table(row, header=NAMES[:2]))) == [row]


def test_a_text_that_looks_like_another_log_does_not_decide_the_format(read):
    text = f"a\n{heading(1)}b\r\nc"
    assert texts(read(table([text, text, "Failed"]))) == [(text, text)]


LIKE_A_HEADER = st.sampled_from(
    [*NAMES, "text", "|".join(NAMES), ",".join(NAMES), 'a "b"', "a\t1\nb\t2", heading(1), "a"]
)


@given(
    rows=st.lists(st.tuples(LIKE_A_HEADER, LIKE_A_HEADER), min_size=1, max_size=4),
    separator=st.sampled_from(",;\t"),
)
def test_no_row_changes_the_columns_of_a_log(tmp_path_factory, rows, separator):
    path = tmp_path_factory.getbasetemp() / "hostile.csv"
    path.write_bytes(table(*([*row, "Failed"] for row in rows), delimiter=separator).encode())
    assert texts(read_log(path)) == rows


def test_brackets_in_one_text_do_not_undo_the_pairs_of_a_log(read):
    rows = [[f"Claim: {a}<SPLIT>Source: {b}" for b in "bc"] for a in ("a", "[[a]]")]
    assert texts(read(table(*([*row, "Failed"] for row in rows))))[0] == (("a", "b"), ("a", "c"))


@pytest.mark.parametrize(
    ("output", "prediction"),
    [
        ("tensor([0.1, 0.9])", 1),
        ("tensor([[ 2.5e-01, -1.0e+00]], device='cuda:0', grad_fn=<SoftmaxBackward0>)", 0),
        ("tensor(1)", 1),
        ("tensor([2], device='cuda:1')", 2),
        ("[0.1 0.2\n 0.7]", 2),
        ("array([0.1, 0.9], dtype=float32)", 1),
        ("np.int64(1)", 1),
        ("[np.float32(0.1), np.float32(0.9)]", 1),
        ("tf.Tensor([0.1 0.9], shape=(2,), dtype=float32)", 1),
        ("0.9", None),
        ("tensor(0.9)", None),
        ("tensor([0.9])", None),
        ("tensor([0.5, 0.5])", None),
        ("tensor([nan, 0.5])", None),
        ("tensor([0.1, ..., 0.2])", None),
    ],
)
def test_printed_outputs_give_their_class(read, output, prediction):
    (record,) = read(table(["a", "b", output, "tensor([0., 0., 0., 1.])"], header=NAMES[:4]))
    assert (record.original_prediction, record.perturbed_prediction) == (prediction, 3)
    assert record.outcome == ("unknown" if prediction is None else "successful")


@pytest.mark.parametrize("queries", ["1200.0", "1,200", "1.200", "1 200", "1200.000"])
def test_a_query_count_may_have_a_thousands_separator(read, queries):
    assert read(STOCK.replace(",12,", f',"{queries}",'))[0].queries == 1200


def txt_result(before, after):
    return f"{heading(1)}[[{before}]] --> [[{after}]]\n\na\n\nb\n"


UNCHANGED = {
    "numbers.csv": HEADER + "result_type\na,b,1,1.0,1,Successful\na,b,1,0,1,Successful\n",
    "names.csv": HEADER + "result_type\na,b,pos,Pos,,Successful\na,b,,,,Successful\n",
    "numbers.txt": txt_result("1 (99%)", "1 (51%)") + txt_result("0.7", "0.7"),
    "names.txt": txt_result("Pos (99%)", "Pos (51%)") + txt_result("Pos (99%)", "Neg (51%)"),
    "tensors.txt": txt_result("tensor(1)", "tensor([0.1, 0.9])") + txt_result("1", "tensor(0)"),
    "ours.jsonl": to_line(dataclasses.replace(FOOLED, perturbed_prediction=1))
    + to_line(AttackRecord(original="a", perturbed="b", outcome="successful")),
}


@pytest.mark.parametrize("name", UNCHANGED)
def test_only_a_changed_class_is_a_success(read, caplog, name):
    assert [record.outcome for record in read(UNCHANGED[name], name)] == ["failed", "successful"]
    assert caplog.text.count("1 row(s) are called successful") == 1


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("a.csv", STOCK + "{0},{0},1,1,1,9,Failed\n", 4),
        ("a.txt", heading(1) + "1 --> [FAILED]\n\n{0}\n", 1),
    ],
)
def test_a_stock_log_keeps_to_the_limit_on_a_text(read, name, content, line):
    longest = "a" * MAX_TEXT_CHARACTERS
    assert read(content.format(f"\x1b[92m{longest}\x1b[0m"), name)[-1].original == longest
    with pytest.raises(DetectError, match=f"line {line}: a text has 1,000,001 characters"):
        read(content.format(longest + "a"), name)


HOSTILE = st.lists(
    st.sampled_from(
        [
            *"a=\n\n\r\x1b ",
            "[[",
            "]]",
            "<SPLIT>",
            ">>>>",
            AS_TEXT,
            "<CHAR 0041>",
            " --> ",
            heading(2),
            "Attack(",
            "textattack: ",
            "5%|#|",
        ]
    ),
    max_size=8,
).map("".join)


@given(text=HOSTILE)
def test_an_escaped_text_comes_back_unchanged(tmp_path_factory, text):
    lines = "".join(escaped_characters(text, keep="\n")).split("\n")
    shown = "\n".join(AS_TEXT * is_log_syntax(line) + line for line in lines)
    cell = AS_TEXT + "<SPLIT>".join(lines)
    for name, content in {
        "escaped.txt": f"{heading(1)}[[1 (99%)]] --> [[0 (60%)]]\n\n{shown}\n\n{shown}\n",
        "escaped.csv": table([cell, cell, "Successful"]),
    }.items():
        path = tmp_path_factory.getbasetemp() / name
        path.write_bytes(content.encode())
        assert texts(read_log(path)) == [(text, text)]


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_a_txt_log_with_other_line_ends_reads_the_same(read, end):
    content = txt_result("1 (99%)", "0 (51%)")
    assert read(content.replace("\n", end), "a.txt") == read(content, "b.txt")


def test_rows_that_are_not_results_are_counted(read, caplog):
    log = read(STOCK + '| Attack Results |,,,,,,\na,b,c,d,e,f,g,h\n"cut sho')
    assert (log, log.other_lines) == ([FOOLED, SKIPPED], [4, 5, 6])
    assert "left out 3 row(s)" in caplog.text


@pytest.mark.parametrize("style", STYLES)
def test_txt_log(read, style, caplog):
    word, name = STYLES[style]
    mark = word.format
    pair = f"{name.format('Question')}: who?\n{name.format('Sentence')}: she did"
    log = read(
        f"{heading(1)}{mark('1 (99%)')} --> {mark('0 (60%)')}\n\n"
        f"a {mark('warm')} film\n\ngo --> see it\n\na {mark('wram')} film\n\ngo --> see it\n"
        f"{heading(2)}{mark('Positive (99%)')} --> {mark('[FAILED]')}\n\n{pair}\n"
        f"{heading(3)}{mark('0 (51%)')} --> {mark('[SKIPPED]')}\n\none\n\n\ntwo\n"
        "Number of successful attacks: 1\nAvg num queries: 9.0\n",
        "log.txt",
    )
    assert texts(log) == [
        ("a warm film\n\ngo --> see it", "a wram film\n\ngo --> see it"),
        (("who?", "she did"),) * 2,
        ("one\n\n\ntwo",) * 2,
    ]
    assert [record.outcome for record in log] == ["successful", "failed", "skipped"]
    assert (log[0].original_prediction, log[0].perturbed_prediction) == (1, 0)
    assert not caplog.text


def test_2019_txt_log(read):
    log = read(f"{heading(1)}0-->1\ndull\ndrab\n{heading(2)}1-->[FAILED]\nfun\n", "final.txt")
    assert texts(log) == [("dull", "drab"), ("fun", "fun")]


def test_saved_console_output(read, caplog):
    bar = "\r[Succeeded / Failed / Skipped / Total] 1 / 0 / 0 / 1:  50%|##  | 1/2"
    log = read(
        f"textattack: Loading\nAttack(\n)\n{bar}{heading(1)}1 (99%) --> 0 (60%)\n\n"
        f"a warm film\n\na wram film\n\nUserWarning: slow\n{bar}\n"
        f"{heading(2)}1 (99%) --> [FAILED]\n\nfun\n\n\nsomething else\n\n"
        f"+-------+---+\n| Attack Results | |\nnext run\n{heading(1)}1 (99%) --> 0 (60%)\n\ncut",
        "slurm-1.out",
    )
    assert texts(log) == [("a warm film", "a wram film"), ("fun", "fun")]
    assert len(log.other_lines) == 1
    assert "ignored 2 line(s)" in caplog.text


TEXT = st.text(max_size=20) | st.just("[[a]]<SPLIT>\u2028")
NUMBER = st.none() | st.integers(0, 10**6)
RECORDS = st.builds(
    AttackRecord,
    original=TEXT | st.tuples(TEXT, TEXT),
    perturbed=TEXT | st.tuples(TEXT, TEXT),
    outcome=st.sampled_from(["failed", "skipped", "error", "unknown"]),
    index=NUMBER,
    label=NUMBER,
    original_prediction=NUMBER,
    perturbed_prediction=NUMBER,
    queries=NUMBER,
    details=st.dictionaries(TEXT, st.floats(allow_nan=False), max_size=2),
    detections=st.just({"original": {"flagged": False}}),
    run=st.dictionaries(TEXT, TEXT, max_size=2),
)


@given(records=st.lists(RECORDS, min_size=1, max_size=4))
def test_our_log_comes_back_exactly(tmp_path_factory, records):
    path = tmp_path_factory.getbasetemp() / "ours.jsonl"
    path.write_text("".join(map(to_line, records)))
    assert read_log(path) == records


WORD = st.text("abcé'", min_size=1, max_size=4)
GAP = st.sampled_from([" ", ", ", '" ', " [", "] ", "\n", " <br /> ", ": "])


@given(
    words=st.lists(st.tuples(WORD, st.booleans(), GAP), min_size=1, max_size=8),
    style=st.sampled_from(list(STYLES)),
)
def test_marking_then_reading_changes_nothing(tmp_path_factory, words, style):
    def text(mark, edit):
        return "".join((mark.format(w + edit) if changed else w) + gap for w, changed, gap in words)

    row = [text(STYLES[style][0], edit).replace("\n", "<SPLIT>") for edit in ("", "x")]
    path = tmp_path_factory.getbasetemp() / "marked.csv"
    path.write_bytes(table([*row, "Failed"], quoting=csv.QUOTE_NONNUMERIC).encode())
    assert texts(read_log(path)) == [(text("{}", ""), text("{}", "x"))]


def test_a_torn_last_line_is_reported_and_skipped(read, caplog):
    assert read(to_line(FOOLED) + to_line(SKIPPED)[:70], "out.jsonl") == [FOOLED]
    assert "cut short or are not results (line 2)" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", to_line(FOOLED).replace('"version": 1', '"version": 2'), "version 2.*Upgrade"),
        ("a.jsonl", to_line(FOOLED).replace("successful", "won"), "line 1: outcome must"),
        ("a.jsonl", to_line(FOOLED).replace("12", '"many"'), "queries must be a whole number"),
        ("a.jsonl", '{"text": "good", "label": 1}', "not an attack log"),
        ("a.csv", "text,label\ngood,1\n", "not an attack log.*perturbed_text"),
        ("a.csv", STOCK.splitlines()[0], "no attack results"),
        ("a.txt", "just some notes", "no attack results"),
        ("a.csv", "", "is empty"),
    ],
)
def test_a_file_that_is_no_log_is_refused(read, name, content, cause):
    with pytest.raises(DetectError, match=cause):
        read(content, name)


def test_published_logs_read_with_their_counts_and_no_marks(shared_data, caplog):
    leftover = re.compile(r"\[\[|\]\]|\x1b|<font color =|<SPLIT>|^(Premise|Question|Sentence\d?): ")
    with (shared_data / "wild" / "INDEX.tsv").open(encoding="utf-8") as index:
        entries = list(csv.DictReader(index, delimiter="\t"))
    assert entries
    for entry in entries:
        name, log = entry["file"], read_log(shared_data / "wild" / entry["file"])
        assert len(log) + len(log.other_lines) == int(entry["rows"]), name
        counts = Counter(record.outcome for record in log)
        # The index counts what the logs state, also where the class did not change.
        if found := re.search(r"(\d+) row\(s\) are called successful", caplog.text):
            counts.update(successful=int(found[1]), failed=-int(found[1]))
        caplog.clear()
        for outcome in ("successful", "failed", "skipped"):
            assert entry[outcome] in ("NA", str(counts[outcome])), name
        sides = [fields(text) for pair in texts(log) for text in pair]
        assert not any(leftover.search(part) for side in sides for part in side), name
        if entry["dataset"] in ("mnli", "snli", "wnli"):
            assert {len(side) for side in sides} == {2}, name


def test_markup_in_a_stock_log_is_not_taken_for_an_escape(tmp_path):
    text = "<TEXT> good film </TEXT>"
    (tmp_path / "log.csv").write_text(f"original_text,perturbed_text\n{text},{text}!\n")
    assert read_log(tmp_path / "log.csv")[0].original == text
