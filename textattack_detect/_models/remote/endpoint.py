"""Ask an endpoint about many texts: in batches, several at a time, and around its failures."""

import contextvars
import functools
import json
import threading
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any, Self

from textattack_detect._defaults import KEY_VARIABLE
from textattack_detect._errors import DetectError, Halt, brief
from textattack_detect._models.descriptions import Description
from textattack_detect._models.remote import formats
from textattack_detect._models.remote.client import Client, Failure
from textattack_detect._text import Text, fields, from_fields

_PLAIN_TEXT = "The meeting is on Tuesday."


class Endpoint:
    """A function of texts. A text that the server rejects, or always fails on, gets None."""

    def __init__(
        self, description: Description, client: Client, make_format: Callable[[], formats.Format]
    ) -> None:
        self.client, self._make_format = client, make_format
        self._concurrency, self._batch_size = description.concurrency, description.batch_size

    @classmethod
    def of_classifier(cls, description: Description) -> Self:
        description = _completed(description) if description.prompt else description
        client = Client(description, description.key_variable or KEY_VARIABLE, is_victim=True)
        return cls(description, client, functools.partial(formats.format_of, description, client))

    @classmethod
    def of_host_wrapper(cls, wrapper: Any) -> Self:
        # Its URL is not checked for a key, since it is never stored.
        description = Description.model_construct(url=wrapper.api_url, timeout=wrapper.timeout)
        client = Client(description, KEY_VARIABLE, is_victim=True)
        return cls(description, client, functools.partial(formats.of_host_wrapper, wrapper))

    @classmethod
    def of_writer(cls, description: Description, most_tokens: int) -> Self:
        """Return a chat model that takes prompts. It never gets the victim's key by default."""
        description = _completed(description)
        client = Client(description, description.key_variable, is_victim=False)
        return cls(description, client, functools.partial(formats.chat, description, most_tokens))

    @functools.cached_property
    def format(self) -> formats.Format:
        return self._make_format()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "format"}

    def __call__(self, texts: Sequence[Text]) -> list[Any]:
        size, stop = self._batch_size if self.format.takes_lists else 1, threading.Event()
        batches = [list(texts[start : start + size]) for start in range(0, len(texts), size)]
        # The first request goes alone, so that a wrong key or format costs only that one.
        found = [] if self.client.has_answered else self._answers(batches.pop(0), stop)
        with futures.ThreadPoolExecutor(self._concurrency) as pool:
            jobs = [
                pool.submit(contextvars.copy_context().run, self._answers, batch, stop)
                for batch in batches
            ]
            try:
                for job in futures.as_completed(jobs):
                    job.result()
            finally:
                stop.set()
                pool.shutdown(cancel_futures=True)
        return [*found, *(answer for job in jobs for answer in job.result())]

    def _answers(
        self, texts: list[Text], stop: threading.Event, is_last: bool = False
    ) -> list[Any]:
        try:
            return self._sent(texts, stop)
        except Failure as failure:
            may_pass = failure.may_pass
        # Only a server that answers other texts can be said to reject this one.
        if may_pass or len(texts) == 1:
            self._require_alive(texts[0], stop)
        if half := len(texts) // 2:
            found = self._answers(texts[:half], stop) + self._answers(texts[half:], stop)
            if not may_pass and all(answer is not None for answer in found):
                self._batch_size = min(self._batch_size, half)  # Only its size was at fault.
            return found
        return self._answers(texts, stop, is_last=True) if may_pass and not is_last else [None]

    def _require_alive(self, like: Text, stop: threading.Event) -> None:
        """Wait until the server answers a plain text, or else stop the run."""
        try:
            self._sent([from_fields([_PLAIN_TEXT] * len(fields(like)))], stop, patient=True)
        except Failure as failure:
            raise self.client.halt(str(failure)) from None

    def _sent(self, texts: list[Text], stop: threading.Event, patient: bool = False) -> list[Any]:
        try:
            body = self.format.body(texts)
        except DetectError as error:
            raise Halt(str(error)) from None
        reply = self.client.post(body, len(texts), stop, patient=patient)
        try:
            answers = self.format.answers(reply, len(texts))
        except Exception:  # A wrapper's own function can raise anything.
            answers = []
        if not isinstance(answers, list) or len(answers) != len(texts):
            raise Failure(
                f"gave a reply with no answer where one was expected: "
                f"{brief(json.dumps(reply), 200)}. Describe its request and reply in a TOML file",
                200,
            )
        return answers


def _completed(description: Description) -> Description:
    """Add the chat's path to a base URL, as OpenAI's own client does."""
    if not (url := (description.url or "").rstrip("/")).endswith("/v1"):
        return description
    return description.model_copy(update={"url": f"{url}/chat/completions"})
