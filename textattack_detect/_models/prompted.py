"""An instructed model on this machine that classifies by a prompt."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers

from textattack_detect._errors import DetectError
from textattack_detect._models import hub
from textattack_detect._models.acceleration import inference, packed_matmul
from textattack_detect._models.descriptions import Description, filled, require_fit
from textattack_detect._models.families import pad
from textattack_detect._text import Text, fields, from_fields

_FLAG = "`model` in its TOML file"
_LONGEST_WINDOW = 2048
_TOKENS_PER_BATCH = 2048


class PromptedClassifier:
    """Scores each class by the probability that the model's answer starts with it.

    If the likeliest first token starts no class, that is no answer, and the text gets None.
    """

    def __init__(self, description: Description, name: str) -> None:
        """`name` is the description's `model`, as a hub name or a path."""
        if not (description.prompt and description.classes):
            raise DetectError("a model that runs here needs a prompt and its classes.")
        self._description, self.classes = description, tuple(description.classes)
        self._has_decoder = hub.load_config(name, _FLAG).is_encoder_decoder
        kind = "AutoModelForSeq2SeqLM" if self._has_decoder else "AutoModelForCausalLM"
        self._network = hub.load_model(getattr(transformers, kind), name, _FLAG)
        self._tokenizer = hub.load_tokenizer(name, _FLAG)
        self._matmul = packed_matmul(self._network)
        self._starts = [self._first_tokens(answer) for answer in description.classes.values()]
        if len(set().union(*self._starts)) < sum(map(len, self._starts)):
            raise DetectError(
                f"two of the classes start with the same token of {name}. Give them other answers, "
                'as in classes = { spam = "yes", ham = "no" }.'
            )
        window = min(_LONGEST_WINDOW, hub.stated_window(self._network, self._tokenizer))
        self._room = window - len(prompt_ids(self._tokenizer, description, description.prompt))
        if self._room < 1:
            raise DetectError(f"the prompt fills all {window:,} tokens that {name} reads.")

    def __call__(self, texts: Sequence[Text]) -> list[list[float] | None]:
        description = self._description
        require_fit(description.prompt, texts[0])
        prompts = (filled(description.prompt, self._cut(text)) for text in texts)
        lines = [prompt_ids(self._tokenizer, description, prompt) for prompt in prompts]
        waiting = sorted(range(len(lines)), key=lambda row: -len(lines[row]))
        found: dict[int, list[float] | None] = {}
        while waiting:
            size = max(1, _TOKENS_PER_BATCH // len(lines[waiting[0]]))
            rows, waiting = waiting[:size], waiting[size:]
            logits = self._next_logits([lines[row] for row in rows])
            found.update(zip(rows, map(self._probabilities, logits), strict=True))
        return [found[row] for row in range(len(lines))]

    def _cut(self, text: Text) -> Text:
        """Shorten the text and not the prompt, whose question may come after it."""
        room, parts = max(1, self._room // len(fields(text))), []
        for part in fields(text):
            ids = self._tokenizer(part, add_special_tokens=False, verbose=False)["input_ids"]
            parts.append(part if len(ids) <= room else self._tokenizer.decode(ids[:room]))
        return from_fields(parts)

    def _first_tokens(self, answer: str) -> set[int]:
        forms = [space + own for own in (answer, answer.capitalize()) for space in ("", " ")]
        starts = (ids[0] for ids in self._tokenizer(forms, add_special_tokens=False)["input_ids"])
        # A lone space starts any word, so it counts only if the answer has no better start.
        found = {token: bool(self._tokenizer.decode([token]).strip()) for token in starts}
        return {token for token, is_written in found.items() if is_written} or set(found)

    def _next_logits(self, lines: list[list[int]]) -> torch.Tensor:
        network = self._network
        ids = pad(lines, 0).to(network.device)
        mask = pad([[1] * len(line) for line in lines], 0).to(network.device)
        with inference(network, self._matmul):
            if self._has_decoder:
                start = torch.full_like(ids[:, :1], network.config.decoder_start_token_id)
                logits = network(ids, mask, decoder_input_ids=start, use_cache=False).logits[:, 0]
            else:
                states = network.base_model(ids, attention_mask=mask).last_hidden_state
                logits = network.get_output_embeddings()(states[range(len(ids)), mask.sum(1) - 1])
        return logits.cpu().double()  # type: ignore[no-any-return]

    def _probabilities(self, logits: torch.Tensor) -> list[float] | None:
        if not any(int(logits.argmax()) in own for own in self._starts):
            return None
        by_class = torch.stack([logits[sorted(own)].logsumexp(0) for own in self._starts])
        return by_class.softmax(0).tolist()


def prompt_ids(tokenizer: Any, description: Description, prompt: str) -> list[int]:
    """Return the tokens after which the model writes its answer."""
    if not tokenizer.chat_template:
        whole = "\n\n".join(filter(None, [description.system, prompt]))
        return list(tokenizer(whole, verbose=False)["input_ids"])
    whole = tokenizer.apply_chat_template(
        description.messages(prompt), add_generation_prompt=True, tokenize=False
    )
    return list(tokenizer(whole, add_special_tokens=False, verbose=False)["input_ids"])
