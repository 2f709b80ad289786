"""A suite's TOML file, checked and typed."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import pydantic
from pydantic import Field

from textattack_detect import _settings
from textattack_detect._defaults import DEFAULT_FPR, DEFAULT_REFERENCE_SIZE
from textattack_detect._errors import DetectError, first_line, unknown
from textattack_detect._heads import Head
from textattack_detect._io.storage import expanded

VERSION = 1
BUILT_IN = Path(__file__).parents[1] / "_resources" / "suites"
_PUBLISHED = BUILT_IN.with_name("results"), Path(__file__).parents[2] / "benchmarks" / "results"
"""The built-in suites' results lie in the first in a wheel, and in the second in a clone."""
TUNED = "@"
"""This starts the name of a model that the task fine-tunes."""
TF_IDF = "tf-idf"
"""As a model's `base`, this means logistic regression on TF-IDF weights of words."""

_MAX_BYTES = 1_000_000
_Item = TypeVar("_Item")
_Count = Annotated[int, Field(ge=1)]
_Seed = Annotated[int, Field(ge=0, le=2**32 - 1)]
_Half = Annotated[int, Field(ge=1, le=2)]
_Name = Annotated[str, Field(min_length=1)]


def _by_name(table: Any) -> Any:
    """Check a table's names and put them in lower case, since they become file names."""
    if not isinstance(table, Mapping):
        return table
    for name in table:
        if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,59}", name, re.ASCII):
            raise ValueError(f"the name {name!r} must be letters, digits, - and _")
    named = {name.lower(): item for name, item in table.items()}
    if len(named) < len(table):
        raise ValueError("two names differ only in letter case")
    return named


def _detector_tables(value: Any) -> Any:
    """Turn a list of detectors, or a table of their settings, into the form of `DetectorSpec`."""
    if isinstance(value, str | list):
        uses = _settings.comma_list(value) if isinstance(value, str) else map(str, value)
        value = {entry_name(use): {"use": use} for use in uses}
    if not isinstance(value, Mapping):
        return value
    return {
        name: {
            "use": own.get("use", name),
            "settings": {k: v for k, v in own.items() if k != "use"},
        }
        if isinstance(own, Mapping)
        else own
        for name, own in _by_name(value).items()
    }


_Named = Annotated[dict[str, _Item], pydantic.BeforeValidator(_by_name)]


class _Section(pydantic.BaseModel, frozen=True):
    """Reads a table of the TOML file, whose keys and values may be spelt as users type them."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _as_typed(cls, table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        values = _settings.known_names(table, cls.model_fields, cls.__name__.lower())
        return {k: _settings.as_typed(cls.model_fields[k].annotation, v) for k, v in values.items()}


class Source(_Section, frozen=True):
    """Names labelled texts. With both `hub` and `file`, the file is read only under `--data`."""

    file: str | None = None
    hub: str | None = None
    subset: str | None = None
    split: str = "train"
    text_columns: Annotated[
        tuple[str, ...], pydantic.BeforeValidator(lambda own: tuple(map(str, own)))
    ] = ()
    label_column: Annotated[str | None, Field(coerce_numbers_to_str=True)] = None
    encoding: str | None = None
    sheet: str | None = None

    @pydantic.model_validator(mode="after")
    def _has_place(self) -> Self:
        if not (self.file or self.hub):
            raise ValueError("it needs 'file' or 'hub'")
        return self


_Source = Annotated[
    Source, pydantic.BeforeValidator(lambda v: {"file": v} if isinstance(v, str) else v)
]


class Tuning(_Section, frozen=True):
    base: _Name
    epochs: _Count = 3
    batch: _Count = 32
    learning_rate: Annotated[float, Field(ge=1e-9, le=1)] = 5e-5
    layers: _Count | None = None
    max_tokens: _Count | None = None
    examples: _Count | None = None
    seed: _Seed = 0


class Attack(_Section, frozen=True):
    recipe: str | None = None
    settings: dict[str, Any] = {}
    hub_only: bool = False
    successes: _Count | None = None
    query_budget: _Count | None = None
    min_confidence: Annotated[float, Field(gt=0, lt=1)] | None = None
    evade: str | None = None
    evade_answer: bool = False
    evade_seed: _Seed | None = None
    unsure_first: bool = False
    judged: bool = True
    design: bool = False
    log: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    label_map: str | None = None
    optional: bool = False
    keep_meaning: bool = False
    half: _Half | None = None
    max_words: _Count | None = None

    @property
    def evasion(self) -> dict[str, Any]:
        return self.model_dump(include={"evade_answer", "evade_seed"}, exclude_defaults=True)

    @pydantic.model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if bool(self.recipe) == bool(self.log):
            raise ValueError("it needs either 'recipe' or 'log'")
        of_logs = {"label_map", "optional", "half", "encoding", "sheet", "keep_meaning"}
        shared = {"recipe", "log", "max_words", "judged", "design"}
        for key, value in self:
            if value and key not in shared and (key in of_logs) != bool(self.log):
                raise ValueError(f"{key} needs a {'recipe' if self.log else 'log'}")
        if not self.evade and (self.evade_answer or self.evade_seed is not None):
            raise ValueError("evade_answer and evade_seed need 'evade'")
        return self


class Noisy(_Section, frozen=True):
    """Names honest texts with real mistakes, in a column `text`, and each one `corrected`."""

    file: _Name
    encoding: str | None = None
    sheet: str | None = None
    half: _Half | None = None
    size: _Count = 400
    optional: bool = False


class DetectorSpec(_Section, frozen=True):
    """Gives a row of the leaderboard: a detector's name or FILE.py:Class, with its settings."""

    use: str
    settings: dict[str, Any] = {}


_DetectorSpecs = Annotated[dict[str, DetectorSpec], pydantic.BeforeValidator(_detector_tables)]


class Task(_Section, frozen=True):
    victim: _Name
    protect: Any = None
    head: Any = None
    threshold: Any = None
    classes: Any = None
    reference: _Source
    test: _Source
    calibration: _Source | None = None
    label_map: str | None = None
    max_words: _Count | None = None
    reference_size: Annotated[int, Field(ge=50, le=200_000)] = DEFAULT_REFERENCE_SIZE
    calibration_size: _Count = 1000
    test_size: _Count | None = None
    clean_size: Annotated[int, Field(ge=10)] = 1000
    whole_groups: bool = False
    controls: _Count | None = None
    other_domain: _Source | None = None
    noisy: _Named[Noisy] = {}
    transfer: tuple[str, ...] = ()
    models: _Named[Tuning] = {}
    attacks: Annotated[_Named[Attack], Field(min_length=1)]
    detectors: _DetectorSpecs = {}

    @property
    def stated(self) -> Head:
        return Head.of_options(self)

    @pydantic.model_validator(mode="after")
    def _is_whole(self) -> Self:
        _ = self.stated
        if self.other_domain and not self.controls:
            raise ValueError("other_domain needs 'controls'")
        return self


class Suite(_Section, frozen=True):
    version: _Count = VERSION
    about: str = ""
    seeds: Annotated[tuple[_Seed, ...], Field(min_length=1)] = (0,)
    fpr: Annotated[float, Field(ge=1e-6, le=0.999)] = DEFAULT_FPR
    cell_minutes: Annotated[float, Field(ge=0)] | None = None
    shard_size: Annotated[int, Field(ge=1, le=10_000)] = 10
    judge: _Name | None = None
    ablation: bool = False
    repair: bool = False
    controls_for: tuple[str, ...] | None = None
    detectors: _DetectorSpecs = {}
    tasks: Annotated[_Named[Task], Field(min_length=1)]

    @pydantic.model_validator(mode="after")
    def _has_its_judge(self) -> Self:
        attacks = (attack for task in self.tasks.values() for attack in task.attacks.values())
        if not self.judge and any(attack.keep_meaning for attack in attacks):
            raise ValueError("keep_meaning needs the suite's 'judge'")
        return self


def locate(name: str) -> Path:
    built_in = {path.stem: path for path in BUILT_IN.glob("*.toml")}
    if name.lower() in built_in:
        return built_in[name.lower()]
    if (own := expanded(name)).is_file():
        return own.resolve()
    if Path(name).suffix:
        raise DetectError(f"no such suite file: {name}.")
    raise unknown("suite", name, built_in)


def published_results(suite: Path) -> Path | None:
    """Return the folder of the results that come with a built-in suite, if it has any."""
    folders = (root / suite.stem for root in _PUBLISHED if suite.parent == BUILT_IN)
    return next(filter(Path.is_dir, folders), None)


def read_suite(path: Path) -> Suite:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise DetectError(f"it is over the limit of {_MAX_BYTES:,} bytes.")
        return _suite(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except DetectError as error:
        raise DetectError(f"{path.name}: {error}") from None
    except (OSError, ValueError) as error:
        raise DetectError(f"cannot read {path} as UTF-8 TOML ({first_line(error)}).") from None


def entry_name(use: str) -> str:
    return use.rpartition(":")[2].lower()


def _suite(table: dict[str, Any]) -> Suite:
    version = table.get("version", VERSION)
    if isinstance(version, int) and version > VERSION:
        raise DetectError(
            f"it has version {version}, and this release reads up to {VERSION}. "
            "Upgrade textattack-detect."
        )
    try:
        return Suite.model_validate(table)
    except pydantic.ValidationError as error:
        raise DetectError(_settings.explained(error)) from None
