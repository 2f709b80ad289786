"""A model that is named by a URL, or described by a TOML file: an endpoint or a prompted model."""

import functools
import json
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, urlsplit

import pydantic
from pydantic import Field

from textattack_detect import _settings
from textattack_detect._cache import key_of
from textattack_detect._defaults import KEY_VARIABLE, is_url
from textattack_detect._errors import DetectError, first_line
from textattack_detect._io.storage import expanded
from textattack_detect._text import Text, fields

VERSION = 1
TEXTS = "{texts}"
"""In a request, this stands for the list of a batch's texts."""
_MAX_BYTES = 1_000_000
_PLACEHOLDER = re.compile(r"\{text(_pair)?\}")
_SECRET = re.compile(
    r"(?:.*[-_])?(?:api)?(?:key|token|secret|password|auth|authorization|sig|signature|credential|cookie)",
    re.IGNORECASE,
)
_OF_TRANSPORT = {"batch_size", "concurrency", "timeout", "patience", "key_variable", "key_header"}


class Description(pydantic.BaseModel, frozen=True, hide_input_in_errors=True):
    """docs/classifiers.md explains each key."""

    version: Annotated[int, Field(ge=1, le=VERSION)] = VERSION
    url: str | None = None
    format: Literal["hugging-face", "chat", "moderation", "guard"] | None = None
    model: str | None = None
    prompt: str | None = None
    system: str | None = None
    classes: dict[str, str] = {}
    """This maps each class to the answer that stands for it. A list gives each its own name."""
    request: dict[str, Any] = {}
    reply: str | None = None
    headers: dict[str, str] = {}
    key_variable: str | None = None
    key_header: str = "Authorization"
    batch_size: Annotated[int, Field(ge=1, le=1000)] = 32
    concurrency: Annotated[int, Field(ge=1, le=64)] = 4
    timeout: Annotated[float, Field(gt=0, le=3600)] = 60
    patience: Annotated[float, Field(ge=0, le=86_400)] = 120

    @pydantic.model_validator(mode="before")
    @classmethod
    def _as_typed(cls, table: Mapping[str, Any]) -> Any:
        if any(map(_SECRET.fullmatch, table)):
            raise ValueError("a key must not stand in a file. Name its variable as key_variable")
        values = _settings.known_names(table, cls.model_fields, "model")
        if isinstance(listed := values.get("classes"), str | list):
            names = map(str, _settings.as_typed(tuple[str, ...], listed))
            values["classes"] = {name: name for name in names}
        elif isinstance(listed, Mapping):
            values["classes"] = {
                name: json.dumps(own) if isinstance(own, int) else own
                for name, own in listed.items()
            }
        return {k: _settings.as_typed(cls.model_fields[k].annotation, v) for k, v in values.items()}

    @pydantic.model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not (self.url or self.model):
            raise ValueError("it needs the 'url' of an endpoint, or a 'model' to run here")
        if self.key_variable and not re.fullmatch(r"[A-Z_][A-Z\d_]{0,63}", self.key_variable):
            raise ValueError("key_variable takes the name of a variable, such as OPENAI_API_KEY")
        if self.url:
            _check_address(self.url, [*self.headers, *_names_in(self.request)])
        if self.prompt is not None and not _PLACEHOLDER.search(self.prompt):
            raise ValueError("the prompt must say where the text goes, as {text}")
        if len(self.classes) == 1 or len(set(self.classes.values())) < len(self.classes):
            raise ValueError("classes needs two or more, each with an answer of its own")
        return self

    @property
    def key(self) -> str:
        """A hash of all that decides the answers."""
        return key_of(self.model_dump(mode="json", exclude=_OF_TRANSPORT))

    def messages(self, prompt: str) -> list[dict[str, str]]:
        system = [{"role": "system", "content": self.system}] if self.system else []
        return [*system, {"role": "user", "content": prompt}]


def _check_address(url: str, other_names: list[str]) -> None:
    """Refuse an address that holds a key, since logs and monitors store it. No message shows it."""
    try:
        parts = urlsplit(url)
        is_valid = is_url(url) and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ValueError("the URL must be of the form https://host/path")
    names = [name for name, _ in parse_qsl(parts.query)]
    # Azure's functions take their key as `code`.
    if parts.username or "code" in names or any(map(_SECRET.fullmatch, [*names, *other_names])):
        raise ValueError(
            f"a key must not stand in the URL, headers or request. Put it in {KEY_VARIABLE}, "
            "and if it does not go into Authorization, name its header as key_header in a TOML file"
        )


def _names_in(template: Any) -> Iterator[str]:
    if isinstance(template, Mapping):
        yield from template
        template = list(template.values())
    for value in template if isinstance(template, list) else ():
        yield from _names_in(value)


def described(name: str) -> Description:
    """Read a URL or the name of a TOML file."""
    try:
        if is_url(name):
            return Description(url=name)
        if (path := expanded(name)).stat().st_size > _MAX_BYTES:
            raise ValueError(f"it is over the limit of {_MAX_BYTES:,} bytes")
        return Description.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except pydantic.ValidationError as error:
        problem = _settings.explained(error)
        raise DetectError(problem if is_url(name) else f"{name}: {problem}") from None
    except (OSError, ValueError) as error:
        raise DetectError(f"cannot read {name} as UTF-8 TOML ({first_line(error)}).") from None


def with_strings(template: Any, change: Callable[[str], Any]) -> Any:
    """Return a prompt or a request with each of its strings changed."""
    if isinstance(template, Mapping):
        return {key: with_strings(value, change) for key, value in template.items()}
    if isinstance(template, list):
        return [with_strings(value, change) for value in template]
    return change(template) if isinstance(template, str) else template


def filled(template: Any, text: Text) -> Any:
    """Return a prompt or a request with the text in it. Nothing in the text is a placeholder."""
    put_in = functools.partial(_PLACEHOLDER.sub, lambda found: fields(text)[bool(found[1])])
    return with_strings(template, put_in)


def require_fit(template: Any, text: Text) -> None:
    takes_pairs = any("{text_pair}" in own for own in strings_in(template))
    if takes_pairs == isinstance(text, str):
        raise DetectError(
            "the model's description has {text_pair}, and these are single texts."
            if takes_pairs
            else "these are pairs, so the model's description needs {text_pair} beside {text}."
        )


def strings_in(template: Any) -> Iterator[str]:
    if isinstance(template, str):
        yield template
    elif isinstance(template, Mapping | list):
        for value in template.values() if isinstance(template, Mapping) else template:
            yield from strings_in(value)
