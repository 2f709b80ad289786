"""The public Memory: a monitor's verdicts, in the light of the texts that came before."""

import dataclasses
import math
import os
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from textattack_detect._console import notice
from textattack_detect._defaults import (
    CLEARED_DAYS,
    CONFIRMED_DAYS,
    MEMORY_HOURS,
    MEMORY_KEY_VARIABLE,
    MEMORY_TEXTS,
)
from textattack_detect._errors import DetectError, brief
from textattack_detect._io.labels import class_number
from textattack_detect._io.storage import expanded
from textattack_detect._likeness.prints import Hasher, Probe
from textattack_detect._likeness.terms import compared_part, terms_of, written_words
from textattack_detect._memory.entries import Entry, Kind
from textattack_detect._memory.rules import Reason, Recall, Shelf
from textattack_detect._memory.stores import DecisionFile, Server
from textattack_detect._monitor.detection import Action, Detection
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._processes import free_in_forks
from textattack_detect._text import Text, fields
from textattack_detect.detectors._base import restored

_HOUR = 3600
_DAY = 24 * _HOUR
_MOST_TEXTS = 10_000_000
_MOST_DAYS = 3650
# The lock is given up after so many texts, so that a large request holds up no small one.
_CHUNK = 32
_KINDS: dict[Action, Kind] = {"allow": Kind.ALLOWED, "review": Kind.FLAGGED, "block": Kind.BLOCKED}
_ACTIONS: dict[Kind, Action] = {Kind.ALLOWED: "allow", Kind.CLEARED: "allow", Kind.BLOCKED: "block"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Ruling(Detection):
    """A Detection whose `action` allows for the memory. The other fields are of the text alone."""

    reason: Reason | None = None
    """Why the text is held, or "cleared" if a reviewer has. Do not tell the text's sender."""


class _Arrival(NamedTuple):
    entry: Entry
    probe: Probe
    is_plain: bool


class Memory:
    """Holds a text for review if it reworks one that was lately stopped or answered otherwise.

    It keeps keyed hashes and no text. Several threads may use it at once.

    Args:
        monitor: Its clean texts have set the threshold for a match.
        url: A Redis or Valkey server, through which processes share the memory and the decisions.
        hours: How long a text is remembered.
        capacity: The most texts to remember of each kind: allowed, stopped, confirmed and cleared.
        feedback_file: Where decisions are kept if there is no `url`. By default that is
            FOLDER-feedback.sqlite, beside the folder that the monitor was loaded from or saved to.
            With False, none is read or written.
        feedback_days: How long the variants of a confirmed text are held.
        key: The secret of the hashes. By default it is TEXTATTACK_DETECT_MEMORY_KEY, or else one
            that the monitor holds.
    """

    def __init__(
        self,
        monitor: Monitor,
        url: str | None = None,
        *,
        hours: float = MEMORY_HOURS,
        capacity: int = MEMORY_TEXTS,
        feedback_file: str | os.PathLike[str] | Literal[False] | None = None,
        feedback_days: float = CONFIRMED_DAYS,
        key: str | None = None,
    ) -> None:
        if not isinstance(monitor, Monitor):
            raise DetectError(f"a Memory needs a Monitor, not a {type(monitor).__name__}.")
        check_limits(hours, capacity, feedback_days)
        self.monitor, self._profile = monitor, monitor.memory_profile
        if not self._profile.texts:
            notice(
                "this monitor is from an earlier release, so its memory has a cautious threshold. "
                "`recalibrate` sets one from your texts."
            )
        self._hasher = Hasher(key or os.environ.get(MEMORY_KEY_VARIABLE) or monitor.memory_key)
        self._seconds: dict[Shelf, float] = {
            **dict.fromkeys(("allowed", "stopped"), hours * _HOUR),
            "confirmed": feedback_days * _DAY,
            "cleared": CLEARED_DAYS * _DAY,
        }
        self._recall = Recall(self._profile.threshold, int(capacity), self._seconds)
        self._lock = free_in_forks(threading.Lock())
        key_id, folder = f"{self._hasher.whole():x}", monitor.folder
        path = (folder and f"{folder}-feedback.sqlite") if feedback_file is None else feedback_file
        self._file = DecisionFile(expanded(path).absolute(), key_id) if path else None
        self._is_file_readable = True
        for entry in self._file.read() if self._file else ():
            self._recall.add(entry)
        self._server = None if url is None else Server(url, key_id, self._seconds)
        self.update()

    def __len__(self) -> int:
        """The number of texts that it holds, with the reviewers' decisions."""
        return sum(self._sizes.values())

    def __bool__(self) -> bool:
        return True

    @property
    def status(self) -> Literal["ok", "unreachable"]:
        """It is "unreachable" while its server or its file fails. Texts are still judged then."""
        is_reachable = self._server is None or self._server.is_reachable
        return "ok" if is_reachable and self._is_file_readable else "unreachable"

    @property
    def reach_seconds(self) -> float:
        """How far back it remembers. A flood that fills it makes that less than its `hours`."""
        return min(self._seconds["stopped"], self.now() - self._recall.pushed_out_at)

    def now(self) -> float:
        return time.time()

    def score(
        self, texts: str | Iterable[Text], senders: str | Iterable[Any] | None = None
    ) -> list[Ruling]:
        """Score the texts with the monitor, judge them by what came before, and remember them.

        `senders` has an account, an address or None for each text, or one string for them all. A
        weaker match is enough between two texts of one sender.
        """
        checked = self.monitor.checked(texts)
        given = checked_senders(senders, len(checked))
        return self.judge(checked, self.monitor.score(checked), given)

    def judge(
        self,
        texts: str | Iterable[Text],
        detections: Sequence[Detection],
        senders: str | Iterable[Any] | None = None,
    ) -> list[Ruling]:
        """Do as `score` does, for texts that the monitor has scored already."""
        checked = self.monitor.checked(texts)
        _require_one_each("detection", len(detections), len(checked))
        rows = list(zip(checked, detections, checked_senders(senders, len(checked)), strict=True))
        # The stopped ones go first, or a sender could put the variants before them in one list.
        order = sorted(range(len(rows)), key=lambda row: detections[row].action == "allow")
        rulings: dict[int, Ruling] = {}
        for start in range(0, len(order), _CHUNK):
            arrivals = {row: self._arrival(*rows[row]) for row in order[start : start + _CHUNK]}
            with self._lock:
                self._read()
                news = []
                for row, arrival in arrivals.items():
                    kind, reason = self._recall.outcome(*arrival)
                    if self._recall.is_news(entry := arrival.entry._replace(kind=kind)):
                        self._recall.add(entry)
                        news.append(entry)
                    found: dict[str, Any] = {
                        "action": _ACTIONS.get(kind, "review"),
                        "reason": reason,
                    }
                    rulings[row] = Ruling(**vars(detections[row]) | found)
                if self._server:
                    self._server.write(news, self._sizes)
        return [rulings[row] for row in range(len(rows))]

    def feedback(
        self,
        texts: str | Iterable[Text],
        decisions: str | Iterable[str | int],
        detections: Sequence[Detection] | None = None,
    ) -> None:
        """Take reviewers' decisions. A later one on the same text replaces the earlier.

        Args:
            decisions: For each text, or as one string for all: "allow", "block" or its true class.
                An allowed text is not held again. Variants of a blocked one are held. A class
                counts as "block" if it is protected or, with none protected, is not the served one.
            detections: The monitor's, if it has scored these texts already.
        """
        checked = self.monitor.checked(texts)
        given = self.checked_decisions(decisions, len(checked))
        found = self.monitor.score(checked) if detections is None else detections
        _require_one_each("detection", len(found), len(checked))
        decided = {}
        for text, detection, decision in zip(checked, found, given, strict=True):
            entry = self._arrival(text, detection, None).entry
            is_cleared = (
                decision == entry.side if isinstance(decision, int) else decision == "allow"
            )
            decided[entry.identity] = entry._replace(
                kind=Kind.CLEARED if is_cleared else Kind.CONFIRMED
            )
        with self._lock:
            self._read()
            entries = [entry for own in decided.values() for entry in self._recall.overruling(own)]
            if self._server:
                self._server.write_now(entries, self._sizes)
            elif self._file:
                self._file.write(entries, self._seconds, self.now())
            else:
                notice("the decisions end with this process. Give the Memory a feedback_file.")
            for entry in entries:
                self._recall.add(entry)

    def checked_decisions(self, decisions: Any, count: int) -> list[str | int]:
        """Return "allow", "block" or, if no class is protected, a class for each decision."""
        classes, found = self.monitor.victim.classes, list[str | int]()
        given = (
            [decisions] * count if isinstance(decisions, str) else _listed(decisions, "decisions")
        )
        _require_one_each("decision", len(given), count)
        for place, decision in enumerate(given):
            if (word := str(decision).strip().lower()) in ("allow", "block"):
                found.append(word)
                continue
            try:
                number = class_number(str(decision).strip(), classes.names, classes.count, "")
            except DetectError:
                raise DetectError(
                    f'decisions[{place}] must be "allow", "block" or one of the classes.'
                ) from None
            side = classes.side(number)
            found.append(("allow", "block")[side] if classes.protected else side)
        return found

    def update(self) -> None:
        """Forget what has expired, and read what others have added, as every other call does."""
        with self._lock:
            self._read()
            if self._server:
                self._server.write([], self._sizes)

    @property
    def _sizes(self) -> dict[Shelf, int]:
        return {shelf: len(index) for shelf, index in self._recall.shelves.items()}

    def _read(self) -> None:
        try:
            stored = self._file.read() if self._file else []
            self._is_file_readable = True
        except DetectError as error:
            if self._is_file_readable:
                notice(str(error))
            stored, self._is_file_readable = [], False
        for source in (stored, self._server.read() if self._server else ()):
            for entry in source:
                self._recall.add(entry)
        self._recall.expire(self.now())

    def _arrival(self, text: Text, detection: Detection, sender: str | None) -> _Arrival:
        hasher, served = self._hasher, detection.robust_prediction
        read = restored(text, detection.suspect_words)
        written = compared_part(text)
        probe = hasher.probe(terms_of(written, compared_part(read)), self._profile.rarity)
        entry = Entry(
            _KINDS[detection.action],
            self.now(),
            -1 if served is None else self.monitor.victim.classes.side_of(served),
            hasher.whole(*(" ".join(part.split()) for part in fields(text))),
            hasher.whole(*written_words(written)),
            0 if sender is None else hasher.whole("sender", sender),
            detection.baseline_score or 0,
            probe.print,
        )
        return _Arrival(entry, probe, read == text)


def check_limits(hours: float, capacity: int, feedback_days: float) -> None:
    for name, value, most in (
        ("hours", hours, 24 * _MOST_DAYS),
        ("capacity", capacity, _MOST_TEXTS),
        ("days of feedback", feedback_days, _MOST_DAYS),
    ):
        least = 1 if name == "capacity" else math.ulp(0)
        if not (isinstance(value, int | float) and least <= value <= most):
            raise DetectError(
                f"the memory's {name} must be above 0 and at most {most:,}: {brief(value)}."
            )


def checked_senders(senders: Any, count: int) -> list[str | None]:
    """An empty name or a table's missing value is no sender, or all such texts would share one."""
    if senders is None or isinstance(senders, str):
        return [senders or None] * count
    given = _listed(senders, "senders")
    _require_one_each("sender", len(given), count)
    found: list[str | None] = []
    for place, sender in enumerate(given):
        if isinstance(sender, list | dict | bool):
            raise DetectError(f"senders[{place}] must be a string, a number or null.")
        is_missing = sender is None or (isinstance(sender, float) and math.isnan(sender))
        found.append(None if is_missing else str(sender) or None)
    return found


def _listed(values: Any, name: str) -> list[Any]:
    if isinstance(values, dict) or not isinstance(values, Iterable):
        raise DetectError(f"{name} must be a list, with one for each text.")
    return list(values)


def _require_one_each(noun: str, count: int, texts: int) -> None:
    if count != texts:
        raise DetectError(f"each text needs one {noun}, and there are {count:,} for {texts:,}.")
