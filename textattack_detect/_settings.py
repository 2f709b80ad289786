"""Settings of detectors and recipes: declared as annotated parameters, given as NAME=VALUE."""

import inspect
import math
import os
import re
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from textattack_detect._errors import DetectError, brief, unknown

# What a value must be, by the start of pydantic's name for the error.
_EXPECTED = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "bool": "true or false",
    "string": "text",
    "dict": "a table",
    "model": "a table",
    "tuple": "a list",
    "literal": "{expected}",
    "greater_than_equal": "at least {ge:g}",
    "less_than_equal": "at most {le:g}",
    "greater_than": "above {gt:g}",
    "less_than": "below {lt:g}",
}


@dataclass(frozen=True)
class About:
    """Goes into `Annotated[int, About(...)]`: a setting's help line and its range."""

    help: str
    minimum: float = -math.inf
    maximum: float = math.inf


@dataclass(frozen=True)
class Resource(About):
    """An `About` for a setting whose values name models or files, except for the `keywords`."""

    keywords: tuple[str, ...] = ()


@dataclass(frozen=True)
class Setting:
    name: str
    kind: Any
    default: Any
    about: About


def declared(target: Callable[..., Any]) -> dict[str, Setting]:
    """Return the settings of a function or dataclass: its parameters that have defaults."""
    hints = typing.get_type_hints(target, include_extras=True)
    settings = {}
    for name, parameter in inspect.signature(target).parameters.items():
        if parameter.default is parameter.empty:
            continue
        unhinted = type(parameter.default) if isinstance(parameter.default, int | float) else Any
        kind, about = hints.get(name, unhinted), About("")
        if typing.get_origin(kind) is Annotated:
            kind, *extras = typing.get_args(kind)
            about = next((extra for extra in extras if isinstance(extra, About)), about)
        settings[name] = Setting(name, kind, parameter.default, about)
    return settings


def checked(target: Callable[..., Any], values: Mapping[str, Any], owner: str) -> dict[str, Any]:
    """Convert `values`, typed on a command line or given in Python, to `target`'s types."""
    settings, result = declared(target), {}
    for name, value in known_names(values, settings, owner).items():
        try:
            result[name] = _validated(settings[name], as_typed(settings[name].kind, value))
        except pydantic.ValidationError as error:
            raise DetectError(f"{owner}: {explained(error, name)}") from None
    return result


def known_names(values: Mapping[str, Any], known: Iterable[str], owner: str) -> dict[str, Any]:
    """Return the values under their known names. Any letter case matches, and so does - for _."""
    names = {name.lower(): name for name in known}
    for given in values:
        if given.lower().replace("-", "_") not in names:
            raise unknown(f"{owner} setting", given, names.values())
    return {names[given.lower().replace("-", "_")]: value for given, value in values.items()}


def as_typed(kind: Any, value: Any) -> Any:
    """Turn what a person types for None, a list, a choice or a path into what pydantic takes."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        return as_typed(arguments[0], value)
    if origin in (typing.Union, types.UnionType):
        is_none = type(None) in arguments and str(value).lower() == "none"
        return None if is_none else as_typed(arguments[0], value)
    if origin is tuple:
        parts = value if isinstance(value, list | tuple) else comma_list(str(value))
        return tuple(as_typed(arguments[0], part) for part in parts)
    if origin is Literal and isinstance(value, str) and value not in arguments:
        return value.lower()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def explained(error: pydantic.ValidationError, name: str = "") -> str:
    """Put pydantic's first complaint into a sentence."""
    found = error.errors()[0]
    place = name or ".".join(map(str, found["loc"]))
    if found["type"] == "missing":
        owner, _, key = place.rpartition(".")
        return f"{owner or 'it'} needs {key!r}."
    for start, expected in _EXPECTED.items():
        if found["type"].startswith(start):
            wanted = expected.format(**found.get("ctx", {}))
            return f"{place} must be {wanted}, not {brief(found['input'])}."
    problem = found["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{place}: {problem}." if place else f"{problem}."


def located(setting: Setting, value: Any) -> Any:
    """Return the value, with each local file or folder that it names as an absolute path."""
    if isinstance(value, tuple):
        return tuple(located(setting, item) for item in value)
    if isinstance(value, Path):
        return value.expanduser().absolute()
    if not isinstance(value, str):
        return value
    path = os.path.abspath(os.path.expanduser(value))  # noqa: PTH100, PTH111
    if isinstance(setting.about, Resource):
        is_path = bool(value) and value.lower() not in setting.about.keywords
    else:  # A bare word may be anything, even if a folder has that name.
        is_path = re.search(r"\w[./\\]\w|[/\\]\w", value) is not None
    return path if is_path and os.path.exists(path) else value  # noqa: PTH110


def assignments(arguments: Iterable[str], flag: str) -> dict[str, str]:
    """Split NAME=VALUE arguments."""
    values = {}
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if not equals:
            raise DetectError(f"{flag} takes NAME=VALUE, not {argument!r}.")
        values[name.strip()] = value.strip()
    return values


def comma_list(value: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in value.split(",") if part.strip())


def shown(value: object) -> str:
    """A value as it is typed on the command line."""
    if isinstance(value, tuple | list):
        return ",".join(map(str, value))
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _validated(setting: Setting, value: Any) -> Any:
    config = pydantic.ConfigDict(arbitrary_types_allowed=True)
    value = pydantic.TypeAdapter(tuple[setting.kind], config=config).validate_python((value,))[0]  # type: ignore[name-defined]
    low, high = setting.about.minimum, setting.about.maximum
    if isinstance(value, int | float):
        pydantic.TypeAdapter(Annotated[float, pydantic.Field(ge=low, le=high)]).validate_python(
            value
        )
    return value
