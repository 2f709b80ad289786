"""The request that each kind of endpoint takes, and where its reply holds the answers.

A new kind is a function here that returns a `Format`, and a name in `Description.format`.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import jmespath

from textattack_detect._errors import DetectError, first_line
from textattack_detect._models import descriptions
from textattack_detect._models.classes import SIDES
from textattack_detect._models.descriptions import TEXTS, Description, filled, with_strings
from textattack_detect._models.remote.client import Client
from textattack_detect._models.replies import class_of
from textattack_detect._text import Text, fields

GUARD_KEY = "x-guard"
"""Under this key, the OpenAPI description of our own service tells its classes."""
_ANSWER_TOKENS = 16


class Format(NamedTuple):
    body: Callable[[list[Text]], Any]
    answers: Callable[[Any, int], list[Any]]
    """This takes the reply to so many texts. An unfit reply may make it raise any error."""
    takes_lists: bool = True
    classes: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()
    gives_labels: bool = False


def format_of(description: Description, client: Client) -> Format:
    kind, path = description.format, urlsplit(description.url or "").path.rstrip("/")
    if kind == "chat" or (not kind and (description.prompt or path.endswith("/chat/completions"))):
        return _chat_classifier(description)
    if kind == "moderation" or (not kind and path.endswith("/moderations")):
        return _moderation(description)
    if not kind and (description.request or description.reply):
        return _own(description)
    if kind == "guard" or (not kind and path.endswith("/v1/score")):
        if about := jmespath.search(f'"{GUARD_KEY}"', client.get("../openapi.json")):
            return _guard(about)
        if kind:
            raise DetectError(f"{client.name} does not answer as `textattack-detect serve` does.")
    return _hugging_face(description)


def _hugging_face(description: Description) -> Format:
    def body(texts: list[Text]) -> Any:
        named = (dict(zip(("text", "text_pair"), fields(text), strict=False)) for text in texts)
        inputs = texts if isinstance(texts[0], str) else list(named)
        return {**description.request, "inputs": inputs}

    def answers(reply: Any, count: int) -> list[Any]:
        # The scores of a single text may come with no list around them.
        return [reply] if count == 1 and isinstance(reply, list) and reply[1:] else reply

    return Format(body, answers, classes=tuple(description.classes))


def _own(description: Description) -> Format:
    strings = list(descriptions.strings_in(description.request))
    takes_lists = TEXTS in strings
    if not (takes_lists or any("{text}" in own for own in strings)):
        raise DetectError(f'request must say where the text goes, as "{{text}}" or "{TEXTS}".')
    try:
        expression = jmespath.compile(description.reply or "@")
    except jmespath.exceptions.JMESPathError as error:
        raise DetectError(f"reply is no JMESPath expression ({first_line(error)}).") from None

    def body(texts: list[Text]) -> Any:
        if takes_lists:
            return with_strings(description.request, lambda own: texts if own == TEXTS else own)
        descriptions.require_fit(description.request, texts[0])
        return filled(description.request, texts[0])

    def answers(reply: Any, _count: int) -> list[Any]:
        if (found := expression.search(reply)) is None:
            raise LookupError
        return [_named(own, description) for own in (found if takes_lists else [found])]

    return Format(body, answers, takes_lists, tuple(description.classes))


def chat(description: Description, most_tokens: int) -> Format:
    """Return the format of OpenAI's chat, in which each text is a whole prompt."""
    limit = {} if "max_completion_tokens" in description.request else {"max_tokens": most_tokens}
    model = {"model": description.model} if description.model else {}

    def body(prompts: list[Text]) -> Any:
        messages = description.messages(str(prompts[0]))
        return {**model, "temperature": 0, **limit, **description.request, "messages": messages}

    def answers(reply: Any, _count: int) -> list[Any]:
        if isinstance(reply, list):
            return ["".join(jmespath.search("[].choices[0].delta.content", reply))]
        return [reply["choices"][0]["message"].get("content")]

    return Format(body, answers, takes_lists=False, gives_labels=True)


def _chat_classifier(description: Description) -> Format:
    if not (description.prompt and description.classes):
        raise DetectError("a chat endpoint needs a TOML file with its url, prompt and classes.")
    plain = chat(description, _ANSWER_TOKENS)

    def body(texts: list[Text]) -> Any:
        descriptions.require_fit(description.prompt, texts[0])
        return plain.body([filled(description.prompt, texts[0])])

    def answers(reply: Any, count: int) -> list[Any]:
        return [_named(own, description) for own in plain.answers(reply, count)]

    return plain._replace(body=body, answers=answers, classes=tuple(description.classes))


def _named(answer: Any, description: Description) -> Any:
    """Return the class that a written answer stands for, and any other answer as it is."""
    if not isinstance(answer, str | int) or not description.classes:
        return answer
    written = answer if isinstance(answer, str) else json.dumps(answer)
    number = class_of(written, list(description.classes.values()))
    return answer if number is None else list(description.classes)[number]


def _moderation(description: Description) -> Format:
    model = {"model": description.model} if description.model else {}

    def body(texts: list[Text]) -> Any:
        return {**model, **description.request, "input": ["\n".join(fields(t)) for t in texts]}

    def scores(result: Mapping[str, Any]) -> dict[str, float]:
        # The service keeps its thresholds to itself, so its verdict decides the half.
        given = filter(None, (result.get("category_scores") or {}).values())
        highest = min(max([*given, 1e-9]), 1 - 1e-9)
        blocked = (bool(result["flagged"]) + highest) / 2
        return dict(zip(SIDES, (1 - blocked, blocked), strict=True))

    return Format(
        body, lambda reply, _: list(map(scores, reply["results"])), True, SIDES, SIDES[1:]
    )


def _guard(about: Mapping[str, Any]) -> Format:
    """Our own service, as a sender meets it. A text that it holds for review has no answer."""
    classes = tuple(about["classes"])

    def answer(result: Mapping[str, Any]) -> str | None:
        served = result["robust_prediction"]
        if isinstance(served, list):
            served = int(not set(served).isdisjoint(about["blocking_labels"]))
        is_blocked = served is not None and classes[served] in about["protect"]
        # A service of an earlier release gives no action.
        is_held = result["action"] == "review" if "action" in result else result["flagged"]
        return str(classes[served]) if served is not None and (is_blocked or not is_held) else None

    return Format(
        lambda texts: {"texts": texts},
        lambda reply, _: list(map(answer, reply["results"])),
        classes=classes,
        protect=tuple(about["protect"]),
        gives_labels=True,
    )


def of_host_wrapper(wrapper: Any) -> Format:
    """Return the format of TextAttack's RemoteModelWrapper, which sends one text at a time."""
    return Format(
        lambda texts: wrapper.request_fn(texts[0]),
        lambda reply, _: [wrapper.response_fn(reply)],
        takes_lists=False,
    )
