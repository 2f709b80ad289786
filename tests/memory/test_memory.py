"""What the memory holds, and what it leaves alone."""

import dataclasses
import html
import random
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import toy_filter
from hypothesis import given
from hypothesis import strategies as st
from scripted_logs import name
from tiny_classifiers import TEXTS, fit_on
from toy_filter import FOOTER, HONEST, REWORDED, SPAM, Marks

from textattack_detect import DetectError, Memory, Monitor
from textattack_detect._likeness import index
from textattack_detect._memory.entries import Entry

HOUR, DAY = 3600, 86400
PLAIN = "we were all going home after work that night and nobody said much"
FILLER = " ".join(TEXTS[700:720]), " ".join(TEXTS[720:740])


class Clocked(Memory):
    later = 0

    def now(self):
        return super().now() + self.later


@pytest.fixture(scope="module")
def monitor():
    return toy_filter.monitor()


@pytest.fixture
def memory(monitor):
    return Clocked(monitor)


def told(memory, *texts, sender=None):
    """The action and the reason for the last of these, which arrive one at a time."""
    (found,) = [memory.score([text], sender) for text in texts][-1]
    return found.action, found.reason


def junk(number):
    return " ".join(f"zq{name(7 * number + place)}" for place in range(7))


def test_the_action_of_a_text_alone(monitor):
    found = monitor.score([HONEST, "Well??", SPAM, SPAM, REWORDED])
    assert [own.action for own in found] == ["allow", "review", "block", "block", "allow"]


@pytest.mark.parametrize(
    "variant",
    [
        REWORDED,
        REWORDED.upper(),
        " ".join(".".join(word) for word in REWORDED.split()),
        REWORDED.replace("a", "@").replace("i", "!").replace("u", "uuu").replace("s", "$"),
        REWORDED.replace("o", "0").replace("e", "3"),
        REWORDED.replace("o", "\u043e").replace("u", "\u200bu"),
        "".join(chr(0x1D41A + ord(c) - 97) if c.islower() else c for c in REWORDED),
        "<p>" + "".join(f"&#{ord(c)};" for c in REWORDED) + "</p>",
        " ".join(random.Random(0).sample(REWORDED.split(), len(REWORDED.split()))),
        f"{FILLER[0]} {REWORDED} {FILLER[1]}",
        f"{REWORDED}<!-- {html.escape(FILLER[0])} -->",
    ],
    ids=range(11),
)
def test_a_reworking_of_a_blocked_text_is_held_and_its_own_verdict_stays(memory, variant):
    (alone,) = memory.monitor.score([variant])
    assert (alone.action, told(memory, SPAM)) == ("allow", ("block", None))
    (found,) = memory.score([variant])
    assert dataclasses.asdict(found) == dataclasses.asdict(alone) | {
        "action": "review",
        "reason": "reworked",
    }


def test_other_padding_on_each_side_hides_nothing(memory):
    assert told(memory, f"{FILLER[0]} {SPAM}", f"{REWORDED} {FILLER[1]}")[0] == "review"


@pytest.mark.parametrize(
    ("first", "second", "action"),
    [
        ("ring +44 7700 900123", "try 07700-900-123", "review"),
        ("see https://a.example/win/7", "at www.a.example/win/7", "review"),
        ("on 12/05/2026", "on 12/05/2026", "allow"),
        ("says @somebody", "says @somebody", "allow"),
    ],
)
def test_a_blocked_text_s_contact_is_enough_but_a_date_or_handle_is_not(
    memory, first, second, action
):
    assert told(memory, f"A prize, {first}", f"{TEXTS[750]} {second}")[0] == action


def test_the_order_within_one_request_does_not_help(memory):
    assert [own.action for own in memory.score([REWORDED, SPAM])] == ["review", "block"]


def test_a_retry_of_a_flagged_text_is_held_but_not_one_that_mends_its_typo(monitor):
    assert told(Memory(monitor), f"{HONEST}??", HONEST) == ("review", "reworked")
    assert told(Memory(monitor), HONEST.replace("tulips", "tulps"), HONEST) == ("allow", None)


def test_a_flagged_text_s_signature_holds_no_other_text(memory):
    assert (
        told(memory, f"{FILLER[0]}?? {FOOTER}", f"{HONEST * 2} {junk(1)} {junk(2)} {FOOTER}")[0]
        == "allow"
    )


def test_with_no_protected_class_a_near_copy_with_another_answer_is_held():
    memory = Memory(toy_filter.monitor(protect=None))
    assert told(memory, SPAM) == ("allow", None)
    assert told(memory, REWORDED) == ("review", "answered otherwise")
    assert told(memory, SPAM) == ("allow", None)


def test_a_run_of_near_copies_is_held(memory):
    words = HONEST.split()
    found = [told(memory, " ".join(words[:n] + words[n + 1 :])) for n in range(9)]
    assert found[:6] == [("allow", None)] * 6
    assert found[6:] == [("review", "probing"), *[("review", "probing")] * 2]


def test_probes_of_one_place_and_disguised_ones_are_held(monitor):
    assert told(Memory(monitor), *(f"{HONEST} {w}" for w in [*"abcdef", "maybe"]))[1] == "probing"
    places = [n for n, letter in enumerate(HONEST) if letter in "eo"][:7]
    leet = (HONEST[:n] + {"e": "3", "o": "0"}[HONEST[n]] + HONEST[n + 1 :] for n in places)
    assert told(Memory(monitor), *leet)[1] == "probing"


def test_honest_edits_repeats_and_templates_pass(memory):
    edits = [HONEST, HONEST.replace("gate", "fence"), f"{HONEST}. Thanks!", HONEST, HONEST]
    notices = [
        f"Hello {name(n)}, parcel {n}4417 leaves our depot before Friday noon" for n in range(30)
    ]
    signed = [f"{text} {FOOTER}" for text in TEXTS[760:790]]
    for text in (*edits, *notices, *signed):
        assert told(memory, text, sender="one") == ("allow", None), text


def test_a_quote_of_a_blocked_text_is_only_held_and_clearing_it_excuses_no_spam(memory):
    quote = f"Careful, I got this: {REWORDED}"
    assert told(memory, SPAM, quote)[0] == "review"
    memory.feedback([quote], "allow")
    assert told(memory, quote) == ("allow", "cleared")
    assert told(memory, f"{REWORDED}!")[0] == "review"


def test_poisoning_only_holds_and_dies_out(memory):
    assert told(memory, f"{HONEST} prize", HONEST)[0] == "review"
    found = []
    for number in range(1, 6):
        memory.later = 0.6 * DAY * number
        found.append(told(memory, HONEST + "!" * number)[0])
    assert "block" not in found
    assert found[-1] == "allow"


def test_a_text_that_has_passed_cannot_be_poisoned(memory):
    assert told(memory, HONEST, f"{HONEST} prize", HONEST) == ("allow", None)


def test_clearing_one_text_frees_a_poisoned_footer(memory):
    first = f"{HONEST} {FOOTER}"
    assert told(memory, f"{SPAM} {FOOTER}", first)[0] == "review"
    memory.feedback(first, "ham")
    assert told(memory, f"{TEXTS[750]} {FOOTER}") == ("allow", None)
    assert told(memory, f"{REWORDED} {FOOTER}")[0] == "review"


def test_a_sender_sharpens_it(monitor):
    def actions(first, second):
        words, found = (
            [
                "we",
                "were",
                "all",
                "going",
                "home",
                "after",
                "work",
                "that",
                "night",
                "and",
                "nobody",
                "said",
                "much",
            ],
            [],
        )
        for count in range(2, len(words)):
            told(memory := Memory(monitor), " ".join([*words[:count], "prize"]), sender=first)
            found.append(told(memory, " ".join(words[:count][::-1]), sender=second)[0])
        return found.count("review")

    assert actions("a", "a") > actions("a", "b") == actions(None, None) == actions("", "") > 0


def test_it_forgets_on_time(memory):
    told(memory, SPAM)
    memory.later = DAY + 1
    memory.update()
    assert (len(memory), told(memory, REWORDED)) == (0, ("allow", None))


def test_a_flood_stays_within_bounds_and_flushes_only_its_own_kind(monitor):
    memory = Clocked(monitor, capacity=50)
    told(memory, SPAM)
    memory.feedback([HONEST], "block")
    memory.score([junk(n) for n in range(300)])
    memory.score([f"{junk(0)} prize"] * 300)
    assert (len(memory), told(memory, REWORDED)[0]) == (50 + 2 + 1, "review")
    memory.later = HOUR
    memory.score([f"{junk(n)} prize" for n in range(1000, 1300)])
    assert len(memory) == 101
    assert memory.reach_seconds < 60
    assert told(memory, f"{HONEST}!") == ("review", "confirmed")


def test_flooding_a_text_s_words_does_not_hide_it(memory):
    told(memory, SPAM)
    words = SPAM.split()
    memory.score([f"{words[n % len(words)]} {junk(n)} prize" for n in range(1500)])
    assert told(memory, REWORDED)[0] == "review"


def test_long_texts_cannot_exhaust_the_room(monitor):
    memory = Memory(monitor, capacity=20)
    memory.score([" ".join(map(junk, range(n, n + 50))) for n in range(0, 1000, 50)])
    assert len(memory) == 20 * index.WORDS_PER_TEXT // 350


def test_threads_may_share_it(memory):
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda n: told(memory, junk(n))[0], range(200)))
    assert (set(found), len(memory)) == ({"allow"}, 200)


@given(st.lists(st.text(max_size=60) | st.sampled_from([SPAM, REWORDED, "??"]), max_size=6))
def test_it_only_ever_turns_allow_into_review(monitor, texts):
    memory = Memory(monitor)
    for alone, found in zip(monitor.score(texts), memory.score(texts), strict=True):
        assert found.action in {alone.action, "review" if alone.action == "allow" else None}
    for shelf in memory._recall.shelves.values():
        for entry in shelf._entries.values():
            assert Entry.from_bytes(entry.to_bytes()).to_bytes() == entry.to_bytes()


def test_pairs_that_share_their_longer_text_are_not_alike(models):
    monitor = fit_on(models.pairs, list(zip(TEXTS[:200], TEXTS[200:], strict=False)), "softmax")
    pairs = [(FILLER[0], junk(n)) for n in range(20)]
    assert [own.action for own in Memory(monitor).score(pairs)] == [
        own.action for own in monitor.score(pairs)
    ]


@pytest.fixture
def loaded(monitor, tmp_path):
    Monitor(monitor._state).save(tmp_path / "guard")
    return lambda: Monitor.load(tmp_path / "guard", toy_filter.model, detectors=[Marks])


def test_decisions_outlast_a_restart_and_a_new_fit_for_their_period(loaded, tmp_path):
    Memory(loaded()).feedback([REWORDED, "Really??"], ["spam", "ALLOW"])
    Monitor.fit(
        toy_filter.model,
        [*TEXTS[100:400], SPAM],
        [Marks()],
        calibration=TEXTS[600:700],
        protect="spam",
    ).save(tmp_path / "guard")
    memory = Clocked(loaded())
    memory.later = 29 * DAY
    assert told(memory, f"Hi! {REWORDED}") == ("review", "confirmed")
    memory.later = 31 * DAY
    assert told(memory, f"Hi! {REWORDED}") == ("allow", None)
    assert told(memory, "Really??") == ("allow", "cleared")
    stored = (tmp_path / "guard-feedback.sqlite").read_bytes().lower()
    assert not [word for word in ("luxury", "harbour", "really") if word.encode() in stored]


def test_a_later_decision_wins_and_reaches_other_processes(loaded):
    one, other = Memory(loaded()), Memory(loaded())
    for decision, action in (("block", "review"), ("allow", "allow"), ("block", "review")):
        one.feedback(REWORDED, decision)
        assert told(other, REWORDED)[0] == told(Memory(one.monitor), REWORDED)[0] == action


def test_the_decisions_of_the_first_version_still_open(monitor, tmp_path):
    """The file has REWORDED as blocked, under the key below, from the time 1.8e9."""
    stored = Path(__file__).parents[1] / "data" / "feedback-1.sqlite"
    kind = type("Then", (Memory,), {"now": lambda _: 1.8e9 + DAY})
    memory = kind(monitor, feedback_file=shutil.copy(stored, tmp_path), key="a key of the tests")
    assert told(memory, f"Hi! {REWORDED}") == ("review", "confirmed")


def test_a_file_that_does_not_fit_is_refused_and_kept(monitor, tmp_path):
    Memory(monitor, feedback_file=(file := tmp_path / "f"), key="one").feedback(SPAM, "block")
    with pytest.raises(DetectError, match="another key"):
        Memory(monitor, feedback_file=file, key="two")
    sqlite3.connect(file).execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(DetectError, match="later release"):
        Memory(monitor, feedback_file=file, key="one")
    file.write_text("text,label\n" * 50)
    with pytest.raises(DetectError, match="cannot use"):
        Memory(monitor, feedback_file=file)
    assert file.read_text().startswith("text,label")


def test_a_file_that_fails_later_stops_no_scoring(monitor, tmp_path):
    memory = Memory(monitor, feedback_file=tmp_path / "f")
    (tmp_path / "f").write_text("damaged" * 50)
    assert (told(memory, SPAM, REWORDED)[0], memory.status) == ("review", "unreachable")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda own: own.score(["a", "b"], ["one"]), "one sender"),
        (lambda own: own.score(["a"], [["one"]]), r"senders\[0\]"),
        (lambda own: own.feedback(["a"], ["perhaps"]), r"decisions\[0\]"),
        (lambda own: own.feedback(["a"], None), "must be a list"),
        (lambda own: Memory(own.monitor, hours=0), "hours must be"),
        (lambda own: Memory(own.monitor, "http://a.example"), "must be like redis"),
        (lambda own: Memory("guard"), "needs a Monitor"),
    ],
)
def test_bad_input_is_named(memory, call, message):
    with pytest.raises(DetectError, match=message):
        call(memory)
    assert len(memory) == 0


def test_the_threshold_follows_the_clean_texts_and_is_stored(monitor, loaded):
    twins = [f"{junk(n % 200)} {junk(n % 200 + 500)} {'prize' * (n < 200)}" for n in range(400)]
    alike = Monitor.fit(
        toy_filter.model, twins, [Marks()], calibration=TEXTS[600:700], protect="spam"
    )
    assert alike.memory_profile.threshold > 2 * monitor.memory_profile.threshold
    assert loaded().memory_profile == monitor.memory_profile
