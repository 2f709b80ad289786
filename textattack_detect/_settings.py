"""Settings of detectors and recipes: declared as annotated parameters, given as NAME=VALUE."""

import inspect
import math
import os
import re
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from textattack_detect._errors import DetectError, unknown

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_EXPECTED = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


@dataclass(frozen=True)
class About:
    """Goes into `Annotated[int, About(...)]`: a setting's help line and its range."""

    help: str
    minimum: float = -math.inf
    maximum: float = math.inf


@dataclass(frozen=True)
class Resource(About):
    """For a setting that names models or files, unless it is one of the `keywords`."""

    keywords: tuple[str, ...] = ()


@dataclass(frozen=True)
class Setting:
    name: str
    kind: Any
    default: Any
    about: About


def declared(target: Callable[..., Any]) -> dict[str, Setting]:
    """The parameters of a function or dataclass that have defaults."""
    hints = typing.get_type_hints(target, include_extras=True)
    settings = {}
    for name, parameter in inspect.signature(target).parameters.items():
        if parameter.default is parameter.empty:
            continue
        kind, about = hints.get(name, Any), About("")
        if typing.get_origin(kind) is Annotated:
            kind, *extras = typing.get_args(kind)
            about = next((extra for extra in extras if isinstance(extra, About)), about)
        settings[name] = Setting(name, kind, parameter.default, about)
    return settings


def checked(target: Callable[..., Any], values: Mapping[str, Any], owner: str) -> dict[str, Any]:
    """Convert `values`, typed on a command line or given in Python, to `target`'s types."""
    settings = declared(target)
    result = {}
    for given, value in values.items():
        name = given.lower().replace("-", "_")
        if name not in settings:
            raise unknown(f"{owner} setting", given, settings)
        result[name] = _checked_value(settings[name], value, owner)
    return result


def located(setting: Setting, value: Any) -> Any:
    """With each local file or folder that it names as an absolute path."""
    if isinstance(value, tuple):
        return tuple(located(setting, item) for item in value)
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


def _checked_value(setting: Setting, value: Any, owner: str) -> Any:
    try:
        value = _converted(setting.kind, value)
    except ValueError as expected:
        raise DetectError(f"{owner}: {setting.name} must be {expected}, not {value!r}.") from None
    low, high = setting.about.minimum, setting.about.maximum
    if isinstance(value, int | float) and not low <= value <= high:
        bounds = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        raise DetectError(f"{owner}: {setting.name} must be {bounds}, not {value!r}.")
    return value


def _converted(kind: Any, value: Any) -> Any:
    """Raises ValueError, with what was expected, if `value` does not fit `kind`."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        if type(None) in arguments and str(value).lower() == "none":
            return None
        return _converted(arguments[0], value)
    if origin is Literal:
        if str(value).lower() not in arguments:
            raise ValueError(" or ".join(arguments))
        return str(value).lower()
    if origin is tuple:
        parts = value if isinstance(value, list | tuple) else comma_list(str(value))
        return tuple(_converted(arguments[0], part) for part in parts)
    if kind not in _EXPECTED:
        return value
    try:
        if kind is str:
            return os.fspath(value)
        return _BOOLEANS[str(value).lower()] if kind is bool else kind(str(value))
    except (KeyError, TypeError, ValueError):
        raise ValueError(_EXPECTED[kind]) from None
