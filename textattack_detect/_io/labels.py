"""A data file's labels as the victim's class numbers."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from textattack_detect._errors import DetectError, brief

# These mean that a row has no label, in the spelling of `_canonical`. SNLI writes "-" or -1,
# R "NA", NumPy "nan" and databases "NULL".
_UNLABELLED = ("", "-", "-1", "na", "nan", "null")
_NUMBER = re.compile(r"[+-]?(\d{1,15}([.,]\d*)?|\.\d+)(e[+-]?\d{1,2})?")


class Unmatched(DetectError):
    """The labels need a map. A caller who has the victim can give `problem` better advice."""

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(f"{problem} {advice}".strip())
        self.problem = problem


def parse_label_map(text: str) -> dict[str, str]:
    """Read `0:1,1:2,2:0` or `bad=negative,good=positive`: the file's labels, then the victim's."""
    mapping: dict[str, str] = {}
    for entry in filter(str.strip, re.split("[,;]", text.strip().strip("{}"))):
        # A label may hold a colon (TREC's "LOC:city"), so "=" is tried first.
        left, _, right = entry.rpartition("=" if "=" in entry else ":")
        source, target = left.strip(" '\""), right.strip(" '\"")
        if not source or not target:
            raise DetectError(
                f"--label-map: cannot read {entry.strip()!r}. Write the file's label, a colon "
                "and the model's, as in 0:1,1:2,2:0."
            )
        if _canonical(source) in map(_canonical, mapping):
            raise DetectError(f"--label-map gives the label {source!r} twice.")
        mapping[source] = target
    if not mapping:
        raise DetectError("--label-map is empty. Write it as in 0:1,1:2,2:0.")
    return mapping


def class_numbers(
    labels: Sequence[str],
    class_names: Sequence[str] | None,
    class_count: int,
    label_map: Mapping[str, str] | None,
) -> list[int | None]:
    """Return each label's class in the victim, or None for a row with no label."""
    classes = _Classes(class_names or (), class_count)
    spellings = {label: _canonical(label) for label in dict.fromkeys(labels)}
    present = set(spellings.values())
    mapped = {_canonical(s): classes.target(t) for s, t in (label_map or {}).items()}
    if mapped and not present & mapped.keys() and present - {""}:
        raise DetectError(f"--label-map names none of the file's labels: {_listing(spellings)}.")
    if "-1" in present and "-1" not in mapped and classes.find("-1") is None:
        _check_minus_one(present.difference(_UNLABELLED), class_count, bool(mapped))
    numbers: dict[str, int | None] = {}
    for label, canonical in spellings.items():
        numbers[label] = mapped[canonical] if canonical in mapped else classes.find(canonical)
        if numbers[label] is None and canonical not in _UNLABELLED:
            raise classes.mismatch(label, spellings)
    _check_no_accidental_merge(spellings, mapped, numbers)
    return [numbers[label] for label in labels]


def class_number(name: str, class_names: Sequence[str] | None, class_count: int, role: str) -> int:
    """Return the class that an option names. `role` is what an error calls the option."""
    return _Classes(class_names or (), class_count).target(name, role)


def distinct(labels: Iterable[str]) -> list[str]:
    """Return the different labels, sorted, each in the first of its spellings."""
    return sorted(set(spelled_alike(list(labels))), key=_canonical)


def spelled_alike(labels: Sequence[str]) -> list[str]:
    """Replace each label by the first spelling of it that occurs."""
    keys = {label: _canonical(label) for label in dict.fromkeys(labels)}
    firsts = {key: label for label, key in reversed(keys.items())}
    return [firsts[keys[label]] for label in labels]


def is_blank(label: str) -> bool:
    """Whether the label can only mean that a row has none. That leaves out -1."""
    return _canonical(label) in _UNLABELLED and _number(label) is None


def whole_number(text: str) -> int | None:
    """Return the value of `2`, `2.0` or `2,0`, or None for anything else."""
    value = _number(text)
    return int(value) if value is not None and value.is_integer() else None


class _Classes:
    """Finds the victim's class for a name, an abbreviation or a number."""

    def __init__(self, names: Sequence[str], count: int) -> None:
        self._names = names
        self._keys = [_canonical(name) for name in names]
        self._count = count

    def find(self, label: str) -> int | None:
        if self._keys.count(label) == 1:
            return self._keys.index(label)
        if (number := _number(label)) is not None:
            return int(number) if number.is_integer() and 0 <= number < self._count else None
        found = [index for index, name in enumerate(self._keys) if _abbreviates(label, name)]
        if len(found) == 1 and label not in _UNLABELLED:
            return found[0]
        # The name that transformers gives a class that has none.
        placeholder = re.fullmatch(r"label(\d{1,9})", label)
        return self.find(placeholder[1]) if placeholder else None

    def target(self, label: str, role: str = "--label-map") -> int:
        number = self.find(_canonical(label))
        if number is None:
            raise DetectError(f"{role}: {label!r} is not a class of the model: {self}.")
        return number

    def mismatch(self, label: str, labels: Iterable[str]) -> DetectError:
        number = _number(label)
        if number is not None and not number.is_integer():
            return DetectError(
                f"the label {label!r} is a fraction, as in regression data; only classification "
                "is supported. If it stands for a class, map it with --label-map."
            )
        problem = "matches no single class" if number is None else "is outside the classes"
        return Unmatched(
            f"the label {brief(label)} {problem} of the model ({self}).",
            f"Map the file's labels ({_listing(labels)}) with --label-map "
            "FILE_LABEL:MODEL_LABEL,...",
        )

    def __str__(self) -> str:
        if not self._names:
            return f"0 to {self._count - 1}"
        return _listing(f"{index} {name}" for index, name in enumerate(self._names))


def _number(text: str) -> float | None:
    text = text.strip().lower().replace("\N{MINUS SIGN}", "-")
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def _canonical(label: str) -> str:
    """Return one spelling for `1` and `1.0`, and one for `Sci/Tech` and `sci_tech`."""
    label = unicodedata.normalize("NFKC", label)
    if (number := _number(label)) is not None:
        return str(int(number) if number.is_integer() else number)
    label = label.strip().casefold().removeprefix("__label__")
    return re.sub(r"[\s_/-]+", "", label) or label


def _abbreviates(label: str, name: str) -> bool:
    """Whether one is short for the other, as `pos` is for `positive`.

    The label `toxic_severe` does not match the class `toxic`.
    """
    return (len(label) >= 3 and name.startswith(label)) or (
        len(name) == 3 and name.isalpha() and label.startswith(name)
    )


def _check_minus_one(others: set[str], class_count: int, is_mapped: bool) -> None:
    """Refuse labels in which -1 may be a class, though it usually means no label."""
    if others == {"1"}:
        raise Unmatched(
            "the labels are -1 and 1, but classes count from 0 and -1 means no label.",
            "Map them, as in --label-map=-1:0,1:1.",
        )
    if not is_mapped and others == {str(number) for number in range(class_count - 1)}:
        shifted = ",".join(f"{number - 1}:{number}" for number in range(class_count))
        raise Unmatched(
            f"with -1 the labels are as many as the model's {class_count} classes, so -1 may be a "
            "class. If it means no label, say so with --label-map 0:0.",
            f"If it is a class, map the labels, as in --label-map={shifted}.",
        )


def _check_no_accidental_merge(
    spellings: Mapping[str, str], mapped: Mapping[str, int], numbers: Mapping[str, int | None]
) -> None:
    """Refuse half a swap, such as `0:1` alone, which would put two labels in one class."""
    targets = {mapped[canonical] for canonical in spellings.values() if canonical in mapped}
    for label, canonical in spellings.items():
        if canonical not in mapped and canonical.isdigit() and numbers[label] in targets:
            raise DetectError(
                f"--label-map sends another label to class {numbers[label]} but does not say "
                f"where the file's {label!r} goes. Add it to the map."
            )


def _listing(items: Iterable[str]) -> str:
    shown = [repr(item[:40])[1:-1] for item in items if item]
    return ", ".join(shown[:12]) + (", ..." if len(shown) > 12 else "")
