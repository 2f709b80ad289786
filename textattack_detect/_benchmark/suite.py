"""A suite's TOML file, checked and typed."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

from textattack_detect import _settings
from textattack_detect._defaults import DEFAULT_FPR, DEFAULT_REFERENCE_SIZE
from textattack_detect._errors import DetectError, brief, first_line, unknown
from textattack_detect._settings import About

VERSION = 1
BUILT_IN = Path(__file__).parents[1] / "_resources" / "suites"
TUNED = "@"
"""Starts the name of a model that the task fine-tunes."""

_MAX_BYTES = 1_000_000
_Kind = TypeVar("_Kind")
_Count = Annotated[int, About("", 1)]
_Limit = Annotated[int | None, About("", 1)]
_Table = dict[str, Any]


@dataclass(frozen=True)
class Source:
    """Labelled texts. With both `hub` and `file`, the file is read only under `--data`."""

    file: str | None = None
    hub: str | None = None
    subset: str | None = None
    split: str = "train"
    text_columns: tuple[str, ...] = ()
    label_column: str | None = None


@dataclass(frozen=True)
class Tuning:
    base: str = ""
    epochs: _Count = 3
    batch: _Count = 32
    learning_rate: Annotated[float, About("", 1e-9, 1)] = 5e-5
    max_tokens: _Limit = None
    examples: _Limit = None
    seed: Annotated[int, About("", 0, 2**32 - 1)] = 0


@dataclass(frozen=True)
class Attack:
    recipe: str | None = None
    settings: _Table = field(default_factory=dict)
    successes: _Limit = None
    query_budget: _Limit = None
    min_confidence: Annotated[float | None, About("", 1e-6, 0.999999)] = None
    evade: str | None = None
    unsure_first: bool = False
    log: str | None = None
    label_map: str | None = None
    optional: bool = False
    max_words: _Limit = None


@dataclass(frozen=True)
class Entry:
    """A row of the leaderboard: a detector's name or FILE.py:Class, with its settings."""

    use: str
    settings: _Table


@dataclass(frozen=True)
class Task:
    victim: str = ""
    reference: Any = None
    calibration: Any = None
    test: Any = None
    label_map: str | None = None
    max_words: _Limit = None
    reference_size: Annotated[int, About("", 50, 200_000)] = DEFAULT_REFERENCE_SIZE
    calibration_size: _Count = 1000
    test_size: _Limit = None
    clean_size: Annotated[int, About("", 10)] = 1000
    whole_groups: bool = False
    controls: _Limit = None
    other_domain: Any = None
    transfer: tuple[str, ...] = ()
    models: dict[str, Tuning] = field(default_factory=dict)
    attacks: dict[str, Attack] = field(default_factory=dict)
    detectors: dict[str, Entry] = field(default_factory=dict)


@dataclass(frozen=True)
class Suite:
    version: _Count = VERSION
    about: str = ""
    seeds: Annotated[tuple[int, ...], About("")] = (0,)
    fpr: Annotated[float, About("", 1e-6, 0.999)] = DEFAULT_FPR
    cell_minutes: Annotated[float | None, About("", 0)] = None
    shard_size: Annotated[int, About("", 1, 10_000)] = 10
    detectors: dict[str, Entry] = field(default_factory=dict)
    tasks: dict[str, Task] = field(default_factory=dict)


def locate(name: str) -> Path:
    """The file of a built-in suite, or the user's own."""
    built_in = {path.stem: path for path in BUILT_IN.glob("*.toml")}
    if name.lower() in built_in:
        return built_in[name.lower()]
    if Path(name).expanduser().is_file():
        return Path(name).expanduser().resolve()
    if Path(name).suffix:
        raise DetectError(f"no such suite file: {name}.")
    raise unknown("suite", name, built_in)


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


def _suite(table: _Table) -> Suite:
    version = table.get("version", VERSION)
    if isinstance(version, int) and version > VERSION:
        raise DetectError(
            f"it has version {version}, and this release reads up to {VERSION}. "
            "Upgrade textattack-detect."
        )
    values = _values(Suite, table, "suite")
    values["detectors"] = _entries(values.get("detectors", {}), "detectors")
    tasks = _named(values.get("tasks", {}), "tasks")
    values["tasks"] = {name: _task(task, f"tasks.{name}") for name, task in tasks.items()}
    suite = Suite(**values)
    if not suite.tasks:
        raise DetectError("it has no [tasks.NAME] table.")
    if not suite.seeds or not all(0 <= seed < 2**32 for seed in suite.seeds):
        raise DetectError("seeds must be one or more numbers from 0 to 2**32 - 1.")
    return suite


def _task(table: Any, place: str) -> Task:
    values = _values(Task, table, place)
    for key in ("victim", "reference", "test", "attacks"):
        if not values.get(key):
            raise DetectError(f"{place} needs {key!r}.")
    for role in ("reference", "calibration", "test"):
        values[role] = _source(values.get(role, values["test"]), f"{place}.{role}")
    if values.get("other_domain") is not None:
        if not values.get("controls"):
            raise DetectError(f"{place}: other_domain needs 'controls'.")
        values["other_domain"] = _source(values["other_domain"], f"{place}.other_domain")
    for key, kind in (("models", Tuning), ("attacks", Attack)):
        values[key] = {
            name: kind(**_values(kind, item, f"{place}.{key}.{name}"))
            for name, item in _named(values.get(key, {}), f"{place}.{key}").items()
        }
    values["detectors"] = _entries(values.get("detectors", {}), f"{place}.detectors")
    task = Task(**values)
    for name, tuning in task.models.items():
        if not tuning.base:
            raise DetectError(f"{place}.models.{name} needs 'base'.")
    for name, attack in task.attacks.items():
        _check_attack(attack, f"{place}.attacks.{name}")
    return task


def _check_attack(attack: Attack, place: str) -> None:
    if bool(attack.recipe) == bool(attack.log):
        raise DetectError(f"{place} needs either 'recipe' or 'log'.")
    _table(attack.settings, f"{place}.settings")
    of_recipes = (
        "settings",
        "successes",
        "query_budget",
        "min_confidence",
        "evade",
        "unsure_first",
    )
    for key in of_recipes if attack.log else ("label_map", "optional"):
        if getattr(attack, key):
            raise DetectError(f"{place}: {key} needs a {'recipe' if attack.log else 'log'}.")


def _source(value: Any, place: str) -> Source:
    source = Source(**_values(Source, {"file": value} if isinstance(value, str) else value, place))
    if not (source.file or source.hub):
        raise DetectError(f"{place} needs 'file' or 'hub'.")
    return source


def _entries(value: Any, place: str) -> dict[str, Entry]:
    """A list of names, or a table from a row's name to its settings."""
    if isinstance(value, str | list):
        uses = _settings.comma_list(value) if isinstance(value, str) else map(str, value)
        value = {entry_name(use): {"use": use} for use in uses}
    entries = {}
    for name, item in _named(value, place).items():
        settings = dict(_table(item, f"{place}.{name}"))
        entries[name] = Entry(str(settings.pop("use", name)), settings)
    return entries


def _values(kind: type[_Kind], table: Any, place: str) -> _Table:
    return _settings.checked(kind, _table(table, place), place)


def _named(value: Any, place: str) -> _Table:
    """These names become file names, on systems that ignore case too."""
    table = _table(value, place)
    for name in table:
        if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,59}", name, re.ASCII):
            raise DetectError(f"{place}: the name {name!r} must be letters, digits, - and _.")
    named = {name.lower(): item for name, item in table.items()}
    if len(named) < len(table):
        raise DetectError(f"{place}: two names differ only in letter case.")
    return named


def _table(value: Any, place: str) -> _Table:
    if not isinstance(value, Mapping):
        raise DetectError(f"{place} must be a table, as in [{place}], not {brief(value)}.")
    return dict(value)
