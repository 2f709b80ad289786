"""An instructed model that answers prompts: one from the hub or a folder, or a chat endpoint."""

from collections.abc import Callable, Sequence
from itertools import takewhile

from textattack_detect._defaults import is_described
from textattack_detect._errors import DetectError
from textattack_detect._language.engines import Converted
from textattack_detect._models.descriptions import Description, described
from textattack_detect._models.prompted import prompt_ids
from textattack_detect._models.remote.endpoint import Endpoint

Writer = Callable[[Sequence[str]], list[str | None]]
"""This gives the answer to each prompt, or None for a refusal."""

_MOST_TOKENS = 600


def load_writer(name: str, flag: str) -> Writer:
    """Load a writer. It takes the likeliest token each time, so a prompt fixes its answer."""
    description = described(name) if is_described(name) else Description(model=name)
    if not description.url:
        return _LocalWriter(description, flag)
    endpoint = Endpoint.of_writer(description, _MOST_TOKENS)
    if not endpoint(["Say hello."])[0]:
        raise DetectError(f"{endpoint.client.name} gives empty answers. Pick another with {flag}.")
    return endpoint


class _LocalWriter:
    def __init__(self, description: Description, flag: str) -> None:
        self._description = description
        self._converted = Converted(description.model or "", flag, may_be_causal=True)
        columns = zip(self._tokens("A"), self._tokens("Z"), strict=False)
        self._opening = [one for one, _ in takewhile(lambda own: own[0] == own[1], columns)]

    def _tokens(self, prompt: str) -> list[str]:
        tokenizer = self._converted.tokenizer
        ids = prompt_ids(tokenizer, self._description, prompt)
        return list(tokenizer.convert_ids_to_tokens(ids))

    def __call__(self, prompts: Sequence[str]) -> list[str | None]:
        own, tokenizer = self._converted, self._converted.tokenizer
        lines = list(map(self._tokens, prompts))
        # A rewording is about as long as its text, which is shorter than the prompt.
        longest = max(map(len, lines))
        if (most := min(longest, own.window - longest * own.is_causal)) < 1 or longest > own.window:
            return [None] * len(prompts)
        if not own.is_causal:
            results = own.engine.translate_batch(lines, beam_size=1, max_decoding_length=most)
            return [own.decoded(result.hypotheses[0]) for result in results]
        # The engine reads the chat template's opening once, and keeps its state.
        opening = self._opening
        shared = opening if all(line[: len(opening)] == opening for line in lines) else []
        results = own.engine.generate_batch(
            [line[len(shared) :] for line in lines],
            static_prompt=shared or None,
            max_length=most,
            include_prompt_in_result=False,
            end_token=tokenizer.eos_token,
        )
        return [own.decoded(result.sequences[0]) for result in results]
