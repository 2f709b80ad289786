"""The helper models that never train: tokens go in, and numpy arrays come out.

This is the only module that knows which engine runs them. Each class loads a checkpoint for one
kind of output, and applies the acceleration that suits it, so a caller enters no context.
A failure to load is one line that names `flag`, the way to pick another model.

The victim is not among them, because saliency needs its gradients.
"""

import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from textattack_detect._models import hub
from textattack_detect._models.acceleration import changing_output, inference, packed_matmul
from textattack_detect._models.encoder import Encoder, Tokens
from textattack_detect._models.families import Rule, pad, reading_of
from textattack_detect._models.transformer_classifiers import load_classifier
from textattack_detect._text import Text


class _FrozenEncoder:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self.tokenizer = encoder.tokenizer

    def tokens(self, texts: Sequence[Text], *, spans: bool = False) -> dict[str, Any]:
        return self._encoder.tokens(texts, spans=spans)


class FrozenClassifier(_FrozenEncoder):
    def __init__(self, name: str, flag: str) -> None:
        super().__init__(Encoder(*load_classifier(name, flag)))
        self.labels: dict[int, str] = self._encoder.model.config.id2label
        self._matmul = packed_matmul(self._encoder.model)

    def probabilities(self, tokens: Tokens) -> NDArray[np.float64]:
        return self._encoder.logits(tokens, self._matmul).double().softmax(1).numpy()


class FrozenTextEncoder(_FrozenEncoder):
    def __init__(self, name: str, flag: str, rule: Rule = reading_of) -> None:
        super().__init__(Encoder.load(name, flag, rule))
        self.revision = hub.revision_of(self._encoder.model)

    def embeddings(self, tokens: Tokens) -> NDArray[np.float32]:
        """Return texts x width."""
        if not tokens["input_ids"]:
            return np.empty((0, self._encoder.model.config.hidden_size), np.float32)
        return self._encoder.encode_tokens(tokens)[1][:, -1].copy()

    def fingerprint(self) -> str:
        return self._encoder.fingerprint()


class FrozenWordEncoder(_FrozenEncoder):
    """Gives one vector for each word of a text. Use it only if it `is_bert_like`.

    The vector comes from the last layer, or from the layers at `depths` side by side. Those are
    rising shares of the model's depth, and the layers above them are never run.
    """

    def __init__(self, name: str, flag: str, depths: Sequence[float] = ()) -> None:
        super().__init__(Encoder.load(name, flag))
        self.is_bert_like = self._encoder.is_bert_like
        self._layers: list[int] = []
        self._matmul = None
        if depths and self.is_bert_like:
            model = self._encoder.model.float()
            depth = model.config.num_hidden_layers
            self._layers = [max(1, round(share * depth)) for share in depths]
            for stack in model.modules():
                if isinstance(stack, torch.nn.ModuleList) and len(stack) == depth:
                    del stack[self._layers[-1] :]
                    break
            self._matmul = packed_matmul(model)

    @property
    def width(self) -> int:
        return max(1, len(self._layers)) * int(self._encoder.model.config.hidden_size)

    def word_states(self, tokens: dict[str, Any]) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """Yield each text's number with its words x width, in the order that they are computed.

        `tokens` must say which word each token belongs to, as for `Encoder.word_states`.
        """
        batches = self._encoder.word_states(tokens, self._layers)
        while True:
            # The context must not stay open over a yield, or the caller would run in it too.
            with inference(self._encoder.model, self._matmul):
                batch = next(batches, None)
            if batch is None:
                return
            rows, states, _ = batch
            by_text = states.float().cpu().split([tokens["word_counts"][row] for row in rows])
            yield from zip(rows, (own.numpy() for own in by_text), strict=True)

    def input_embeddings(self, ids: list[int]) -> NDArray[np.float32]:
        table = self._encoder.model.get_input_embeddings().weight
        return np.asarray(table.detach().cpu().numpy()[ids])


class FrozenMaskedLM(_FrozenEncoder):
    """Gives the log-probability of each token of its vocabulary at a text's mask."""

    def __init__(self, name: str, flag: str) -> None:
        tokenizer = hub.load_tokenizer(name, flag)
        if tokenizer.mask_token is None:
            raise hub.unfit(name, "has no mask token", flag)
        model = hub.load_model(transformers.AutoModelForMaskedLM, name, flag).float()
        super().__init__(Encoder(model, tokenizer))

    def log_probabilities(self, tokens: Tokens) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """Yield each text's number with the log-probabilities at its first mask, by token id.

        A text is left out if it has no mask, as when a small window ends before it.
        """
        for rows, inputs, _ in self._encoder.batches(tokens):
            has_mask, places = (inputs["input_ids"] == self.tokenizer.mask_token_id).max(1)
            with inference(self._encoder.model), self._head_only_at(places):
                found = self._encoder.forward(inputs).logits[:, 0].log_softmax(1).cpu().numpy()
            for row, own, is_masked in zip(rows, found, has_mask.tolist(), strict=True):
                if is_masked:
                    yield row, own

    def _head_only_at(self, places: torch.Tensor) -> Any:
        """Run the head on one token of each text. On all, it would be a third of the work."""

        def cut(output: Any) -> Any:
            states = output["last_hidden_state"]
            output["last_hidden_state"] = states[range(len(states)), places][:, None]
            return output

        return changing_output(self._encoder.model.base_model, cut)


class FrozenPromptedLM:
    """Gives the likeliest next tokens of short lines that all follow one prompt."""

    def __init__(self, name: str, flag: str, prompt: str) -> None:
        self._model = hub.load_model(transformers.AutoModelForCausalLM, name, flag).float()
        self._tokenizer = hub.load_tokenizer(name, flag)
        self._prompt = prompt

    def token_ids(self, texts: list[str]) -> list[list[int]]:
        return list(self._tokenizer(texts, add_special_tokens=False)["input_ids"])

    def next_tokens(
        self, lines: Sequence[Sequence[int]], count: int
    ) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """Return the ids and the probabilities, each as lines x `count`, from a single pass."""
        memory = copy.deepcopy(self._prompt_memory)
        memory.batch_repeat_interleave(len(lines))
        # Padding on the right needs no mask: no real token looks ahead.
        ids = pad(lines, 0).to(self._model.device)
        with inference(self._model):
            states = self._model.base_model(ids, past_key_values=memory).last_hidden_state
            ends = states[range(len(lines)), [len(line) - 1 for line in lines]]
            logits = self._model.get_output_embeddings()(ends)
        probabilities, tokens = logits.softmax(1).topk(count)
        return tokens.cpu().numpy(), probabilities.cpu().numpy()

    @functools.cached_property
    def _prompt_memory(self) -> Any:
        """The attention's keys and values for the prompt, so that it is read only once."""
        ids = torch.tensor(self.token_ids([self._prompt]), device=self._model.device)
        with torch.no_grad():
            return self._model.base_model(ids, use_cache=True).past_key_values
