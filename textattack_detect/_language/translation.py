"""The translators and pivot languages of `sea`, which run in CTranslate2's 8-bit form."""

import contextlib
import ctypes
import json
import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ctranslate2
import torch
import transformers

from textattack_detect._cache import cache_path, make_room, note_use
from textattack_detect._errors import DetectError, first_line
from textattack_detect._io import storage
from textattack_detect._models import hub

PRECISION = "int8"
# Embedding tables are often padded to a round size.
_SPARE_EMBEDDINGS = 128
# Scoring holds a row of logits, as wide as the vocabulary, for each token.
_SCORED_PER_BATCH = 16
# A pair of translators must score the first sentence above its shuffle, and above itself as a
# translation of the other sentence, by this margin in nats.
PROBE = "The children are playing in the garden."
_SHUFFLED_PROBE = "Garden the in are The playing children."
OTHER_PROBE = "My brother bought a new car."
_MARGIN = 5.0
# A forked worker inherits an engine without its threads, and would wait for them if it freed it.
_inherited: list[Any] = []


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


class Translator:
    def __init__(self, name: str, flag: str) -> None:
        self._name, self._flag = name, flag
        config = hub.load_config(name, flag)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")
            self.tokenizer = hub.load_tokenizer(name, flag)
        self.window = min(
            self.tokenizer.model_max_length, getattr(config, "max_position_embeddings", 512)
        )
        # A model can be retrained under its name, so the key holds its commit and file stamps.
        self._commit = getattr(config, "_commit_hash", None)
        version = [self._commit, storage.file_stamps([name])]
        self._folder = cache_path("translators", [name, version, ctranslate2.__version__])
        self._loaded: tuple[int, Any] | None = os.getpid(), self._load()

    @property
    def fingerprint(self) -> str:
        return self._folder.name

    def fits(self, text: str) -> bool:
        return len(self._tokens(text)) <= self.window

    def spelling(self, text: str) -> str:
        """Return what is left of `text` when the model writes it."""
        return self._text(self._tokens(text, is_target=True))

    def translate(self, texts: Sequence[str], beams: int) -> list[list[str]]:
        """Return the best `beams` translations of each text."""
        sources = list(map(self._tokens, texts))
        results = self._engine.translate_batch(
            sources,
            beam_size=beams,
            num_hypotheses=beams,
            # This leaves room for a wordier language, but stops a translator that repeats itself.
            max_decoding_length=min(2 * max(map(len, sources)) + 10, self.window),
        )
        return [list(map(self._text, result.hypotheses)) for result in results]

    def log_probabilities(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """Return log P(target | source) for each pair, over all tokens and the end token."""
        results = self._engine.score_batch(
            [self._tokens(source) for source, _ in pairs],
            # The engine adds the end token.
            [self._tokens(target, is_target=True)[:-1] for _, target in pairs],
            max_batch_size=_SCORED_PER_BATCH,
        )
        return [sum(result.log_probs) for result in results]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loaded": None}

    @property
    def _engine(self) -> Any:
        if self._loaded is None or self._loaded[0] != os.getpid():
            _inherited.append(self._loaded)
            self._loaded = os.getpid(), self._load()
        return self._loaded[1]

    def _load(self) -> Any:
        with contextlib.suppress(RuntimeError):  # Not converted yet, or damaged.
            note_use(self._folder)
            return _engine_of(self._folder)
        with hub.loading(self._name, self._flag), tempfile.TemporaryDirectory() as scratch:
            self._convert(scratch)
            # A cache that cannot be written costs only time.
            with contextlib.suppress(OSError), storage.replacing_folder(self._folder) as draft:
                shutil.copytree(scratch, draft, dirs_exist_ok=True)
            make_room(keep=self._folder)
            return _engine_of(Path(scratch))

    def _convert(self, folder: str) -> None:
        pins = {self._name: self._commit} if self._commit else {}
        with torch.random.fork_rng(devices=[]), hub.pinned(pins):
            model, report = transformers.AutoModelForSeq2SeqLM.from_pretrained(
                **hub.address(self._name), output_loading_info=True
            )
        for kind in ("missing", "unexpected"):
            if keys := report[f"{kind}_keys"]:
                fault = f"does not match its config (weight {min(keys)} is {kind})"
                raise hub.unfit(self._name, fault, self._flag)
        tokens, rows = len(self.tokenizer), model.get_input_embeddings().num_embeddings
        if not 0 <= rows - tokens <= _SPARE_EMBEDDINGS:
            fault = f"has {tokens:,} tokens in its vocabulary but {rows:,} in its weights"
            raise hub.unfit(self._name, fault, self._flag)
        converter = ctranslate2.converters.TransformersConverter(model.name_or_path)
        converter.load_model = lambda *_, **__: model
        converter.load_tokenizer = lambda *_, **__: self.tokenizer
        converter.convert(folder, quantization=PRECISION, force=True)

    def _tokens(self, text: str, *, is_target: bool = False) -> list[str]:
        encoded = self.tokenizer(**{"text_target" if is_target else "text": text}, verbose=False)
        return list(self.tokenizer.convert_ids_to_tokens(encoded["input_ids"]))

    def _text(self, tokens: list[str]) -> str:
        ids = self.tokenizer.convert_tokens_to_ids(tokens)
        return str(self.tokenizer.decode(ids, skip_special_tokens=True))


def device() -> str:
    """Return "cuda" if CTranslate2 can use the GPU, and otherwise "cpu".

    It brings no cuBLAS of its own, and cannot use that of a torch for CUDA 13.
    """
    if hub.device().type != "cuda":
        return "cpu"
    try:
        ctypes.CDLL("cublas64_12.dll" if sys.platform == "win32" else "libcublas.so.12")
    except OSError:
        return "cpu"
    return "cuda" if ctranslate2.get_cuda_device_count() else "cpu"


def _engine_of(folder: Path) -> Any:
    kind = device()
    return ctranslate2.Translator(
        str(folder),
        device=kind,
        device_index=(hub.device().index or torch.cuda.current_device()) if kind == "cuda" else 0,
        intra_threads=torch.get_num_threads(),
    )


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
