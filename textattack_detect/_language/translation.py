"""The translators and pivot languages of `sea`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from textattack_detect._errors import DetectError, first_line
from textattack_detect._io import storage
from textattack_detect._language.engines import Converted

# Scoring holds a row of logits, as wide as the vocabulary, for each token.
_SCORED_PER_BATCH = 16
# A pair of translators must score the first sentence above its shuffle, and above itself as a
# translation of the other sentence, by this margin in nats.
PROBE = "The children are playing in the garden."
_SHUFFLED_PROBE = "Garden the in are The playing children."
OTHER_PROBE = "My brother bought a new car."
_MARGIN = 5.0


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


class Translator(Converted):
    def fits(self, text: str) -> bool:
        return len(self._tokens(text)) <= self.window

    def spelling(self, text: str) -> str:
        """Return what is left of `text` when the model writes it."""
        return self.decoded(self._tokens(text, is_target=True))

    def translate(self, texts: Sequence[str], beams: int) -> list[list[str]]:
        """Return the best `beams` translations of each text."""
        sources = list(map(self._tokens, texts))
        results = self.engine.translate_batch(
            sources,
            beam_size=beams,
            num_hypotheses=beams,
            # This leaves room for a wordier language, but stops a translator that repeats itself.
            max_decoding_length=min(2 * max(map(len, sources)) + 10, self.window),
        )
        return [list(map(self.decoded, result.hypotheses)) for result in results]

    def log_probabilities(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """Return log P(target | source) for each pair, over all tokens and the end token."""
        results = self.engine.score_batch(
            [self._tokens(source) for source, _ in pairs],
            # The engine adds the end token.
            [self._tokens(target, is_target=True)[:-1] for _, target in pairs],
            max_batch_size=_SCORED_PER_BATCH,
        )
        return [sum(result.log_probs) for result in results]

    def _tokens(self, text: str, *, is_target: bool = False) -> list[str]:
        encoded = self.tokenizer(**{"text_target" if is_target else "text": text}, verbose=False)
        return list(self.tokenizer.convert_ids_to_tokens(encoded["input_ids"]))


def parse_pivots(translators: str) -> tuple[Pivot, ...]:
    """Read a preset's name, a JSON file, or FORWARD:BACK pairs with commas between them."""
    if translators.lower() in PRESETS:
        return PRESETS[translators.lower()]
    if translators.lower().endswith(".json"):
        return _read_pivots(storage.expanded(translators))
    pairs = [[name.strip() for name in pair.split(":")] for pair in translators.split(",")]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise DetectError(
            f"--translators takes {', '.join(PRESETS)}, FORWARD:BACK pairs of models with commas "
            f"between them, or a .json file, not {translators!r}."
        )
    return tuple(dict.fromkeys(Pivot(*pair) for pair in pairs))


def _read_pivots(path: Path) -> tuple[Pivot, ...]:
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
    """Load each model once, by name. Refuse a pair that cannot carry a sentence there and back."""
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
