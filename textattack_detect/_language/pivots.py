"""The languages that a sentence travels through: what `--translators` means, loaded and checked."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from textattack_detect._errors import DetectError, first_line
from textattack_detect._io.storage import expanded
from textattack_detect._language.translate import Translator


@dataclass(frozen=True)
class Pivot:
    """A model into the pivot language and one back, each with the text that starts its input."""

    forward: str
    back: str
    forward_prefix: str = ""
    back_prefix: str = ""
    rewrite_prefix: str = ""
    """Asks the back model to reword English directly, if it follows instructions."""


PRESETS = {
    "marian": tuple(
        Pivot("Helsinki-NLP/opus-mt-en-ROMANCE", "Helsinki-NLP/opus-mt-ROMANCE-en", f">>{code}<< ")
        for code in ("fr", "pt")
    ),
    "t5": tuple(
        Pivot(
            "google-t5/t5-small",
            "google/flan-t5-base",
            f"translate English to {language}: ",
            f"translate {language} to English: ",
            "Paraphrase this sentence with other words: ",
        )
        for language in ("French", "German", "Romanian")
    ),
}

PROBE = "The children are playing in the garden."
_SHUFFLED_PROBE = "Garden the in are The playing children."
OTHER_PROBE = "My brother bought a new car."
_MARGIN = 5.0


def parse_pivots(translators: str) -> tuple[Pivot, ...]:
    """A preset's name, a JSON file, or FORWARD:BACK pairs with commas between them."""
    if translators.lower() in PRESETS:
        return PRESETS[translators.lower()]
    if translators.lower().endswith(".json"):
        return _read(expanded(translators))
    pairs = [[name.strip() for name in pair.split(":")] for pair in translators.split(",")]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise DetectError(
            f"--translators takes {', '.join(PRESETS)}, FORWARD:BACK pairs of models with commas "
            f"between them, or a .json file, not {translators!r}."
        )
    return tuple(dict.fromkeys(Pivot(*pair) for pair in pairs))


def _read(path: Path) -> tuple[Pivot, ...]:
    try:
        entries = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise DetectError(f"--translators: cannot read {path} ({first_line(error)}).") from error
    if not (isinstance(entries, list) and entries and all(map(_is_pivot, entries))):
        raise DetectError(
            f'--translators: {path} must hold a list of objects with the strings "forward" and '
            '"back", and optionally "forward_prefix", "back_prefix" and "rewrite_prefix".'
        )
    return tuple(dict.fromkeys(Pivot(**entry) for entry in entries))


def _is_pivot(entry: object) -> bool:
    return (
        isinstance(entry, dict)
        and {"forward", "back"} <= entry.keys() <= Pivot.__annotations__.keys()
        and all(isinstance(value, str) for value in entry.values())
    )


def load_translators(pivots: Sequence[Pivot]) -> dict[str, Translator]:
    """Each model once, by name. Refuses a pair that cannot carry a sentence there and back."""
    flag = "--translators" if tuple(pivots) == PRESETS["t5"] else "--translators t5"
    names = dict.fromkeys(name for pivot in pivots for name in (pivot.forward, pivot.back))
    models = {name: Translator(name, flag) for name in names}
    for pivot in pivots:
        if not _round_trip_works(pivot, models[pivot.forward], models[pivot.back]):
            raise DetectError(
                f"{pivot.forward!r} and {pivot.back!r} do not translate a plain English sentence "
                f"there and back. Check their order and prefixes, or pick others with {flag}."
            )
    return models


def _round_trip_works(pivot: Pivot, forward: Translator, back: Translator) -> bool:
    translations = forward.translate([pivot.forward_prefix + s for s in (PROBE, OTHER_PROBE)], 1)
    source, other = (pivot.back_prefix + best for (best,) in translations)
    right, from_other, shuffled = back.log_probabilities(
        [(source, PROBE), (other, PROBE), (source, _SHUFFLED_PROBE)]
    )
    # A mere language model would pass against the shuffle, but not against the other source.
    return bool(right > max(shuffled, from_other) + _MARGIN)
