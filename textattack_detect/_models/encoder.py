"""A transformer in torch with its tokenizer: tokens, logits, layers and gradients.

The victim and the models that train use it directly. Every other model is reached through `frozen`.
"""

import contextlib
import dataclasses
import hashlib
import json
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from textattack_detect._console import counter
from textattack_detect._models import acceleration, hub, pauses
from textattack_detect._models.acceleration import Matmul, fast_matmul
from textattack_detect._models.families import Reading, Rule, padded_batches, reading_of
from textattack_detect._processes import free_in_forks, prepare_for_forks
from textattack_detect._text import Text, fields, from_fields, in_chunks

# A tokenizer needs some hundred bytes for each token, even one that it then cuts off. So a long
# text is measured in blocks, and only what the window needs is tokenised.
_BLOCK_CHARACTERS = 8192
_CHARACTERS_PER_CALL = 100_000
# Cutting a text into blocks may add this many tokens to each.
_TOKENS_PER_CUT = 4
# A fast tokenizer keeps its truncation settings as shared state.
_TOKENIZER_LOCK = free_in_forks(threading.Lock())
# BigBird changes its own attention as it runs, so only one thread at a time may run it.
_STATE_LOCK = free_in_forks(threading.RLock())
# Its tokens show how a tokenizer treats case, accents and digits.
_TOKENIZER_PROBE = "The Caf\u00e9's FILM, 1984."

Tokens = dict[str, list[list[int]]]
"""A tokenizer's unpadded output: for each of the model's inputs, a list for each text."""
_Inputs = tuple[list[int], dict[str, torch.Tensor], torch.Tensor]

prepare_for_forks()


class Encoder:
    """Runs a model without dropout, in batches that let no text affect another.

    `rule` is there only for monitors of format 1: see `families.Rule`.
    """

    def __init__(self, model: Any, tokenizer: Any, rule: Rule = reading_of) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.reading: Reading = rule(model, tokenizer)

    @classmethod
    def load(cls, name: str, flag: str, rule: Rule = reading_of) -> "Encoder":
        """Load any checkpoint's body, whatever head it was trained with."""
        # A pooler missing from the checkpoint is harmless: only hidden states are read.
        model = hub.load_model(transformers.AutoModel, name, flag, complete=False)
        encoder = cls(model, hub.load_tokenizer(name, flag), rule)
        if hub.is_mean_pooled(name, flag):
            encoder.reading = dataclasses.replace(encoder.reading, pooling="mean")
        return encoder

    def tokens(self, texts: Sequence[Text], *, spans: bool = False) -> dict[str, Any]:
        """Tokenise the texts without padding, and cut them to the window as TextAttack does.

        With `spans`, "offset_mapping" and "fields" place each token in its text.
        """
        tokens = _tokenized(self.tokenizer, texts, self.reading.window, spans)
        for row, ids in enumerate(tokens["input_ids"]):
            if not ids:  # An empty text, under a tokenizer that adds no special tokens.
                ids.append(self.reading.pad_id)
                for name in {"attention_mask", "token_type_ids"} & tokens.keys():
                    tokens[name][row].append(int(name == "attention_mask"))
        return tokens

    @property
    def classifies(self) -> bool:
        """Whether the model has a stock head. A user's own head is read only by their wrapper."""
        kinds = type(self.model).__mro__
        return any(kind.__name__.endswith("ForSequenceClassification") for kind in kinds)

    @property
    def is_bert_like(self) -> bool:
        """Whether `word_states` works: it needs a fast tokenizer, and a model with one stack."""
        return bool(self.tokenizer.is_fast) and not self.model.config.is_encoder_decoder

    def logits(self, tokens: Tokens, matmul: Matmul | None = None) -> torch.Tensor:
        """Return texts x outputs. `matmul` is a context from `acceleration`."""
        result = torch.empty(len(tokens["input_ids"]), self.model.config.num_labels)
        with self._evaluating(), acceleration.inference(self.model, matmul):
            for rows, inputs, _ in self._counted_batches(tokens, "Classifying"):
                result[rows] = self.forward(inputs).logits.float().cpu()
        return result

    def encode(self, texts: Sequence[Text]) -> tuple[torch.Tensor | None, NDArray[np.float32]]:
        """Return the logits, or None without a head, and texts x layers x width, from one pass."""
        return self.encode_tokens(self.tokens(texts))

    def encode_tokens(self, tokens: Tokens) -> tuple[torch.Tensor | None, NDArray[np.float32]]:
        order, logits, layers = [], [], []
        with self._evaluating(), acceleration.inference(self.model):
            for rows, inputs, mask in self._counted_batches(tokens, "Encoding"):
                output = self.forward(inputs, output_hidden_states=True)
                states = output.get("decoder_hidden_states") or output.hidden_states
                pooled = [self._pooled(state, mask) for state in states[1:]]
                layers.append(torch.stack(pooled, dim=1).float().cpu())
                order.extend(rows)
                if "logits" in output:
                    logits.append(output.logits.float().cpu())
        back = torch.tensor(order).argsort()
        return torch.cat(logits)[back] if logits else None, torch.cat(layers)[back].numpy()

    def word_states(
        self, tokens: dict[str, Any], layers: Sequence[int] = ()
    ) -> Iterator[tuple[list[int], torch.Tensor, torch.Tensor]]:
        """Yield for each batch its texts' numbers, and each word's mean state and count of tokens.

        `tokens["words"]` has the number of each token's word, or -1, and `tokens["word_counts"]`
        has each text's number of words. A state is the last layer's, or those of `layers` side by
        side. It runs in the caller's mode, so that a model can train through it.
        """
        for rows, inputs, mask in self.batches(tokens):
            word_of_token, total = np.full(mask.shape, -1), 0
            for place, (row, first) in enumerate(zip(rows, mask.argmax(1).tolist(), strict=True)):
                numbers = [total + word if word >= 0 else -1 for word in tokens["words"][row]]
                word_of_token[place, first : first + len(numbers)] = numbers
                total += tokens["word_counts"][row]
            output = self.forward(inputs, output_hidden_states=bool(layers))
            chosen = [output.hidden_states[layer] for layer in layers]
            states = torch.cat(chosen, dim=-1) if chosen else output.last_hidden_state
            index = torch.from_numpy(word_of_token).to(states.device)
            sums = states.new_zeros(total, states.shape[-1]).index_add(
                0, index[index >= 0], states[index >= 0]
            )
            counts = torch.bincount(index[index >= 0], minlength=total)
            yield rows, sums / counts.clamp(min=1)[:, None], counts

    def saliency(
        self, tokens: Tokens, decisions: Callable[[torch.Tensor], torch.Tensor]
    ) -> list[NDArray[np.float32]]:
        """Return for each token the norm of the loss's gradient at its word embedding.

        The loss is that of the predicted class, once `decisions` has turned the logits into sides.
        """
        result: list[NDArray[np.float32]] = [np.empty(0, np.float32)] * len(tokens["input_ids"])
        for rows, inputs, masks in self._counted_batches(tokens, "Taking gradients"):
            with self._evaluating(), torch.enable_grad(), self._watched_embeddings() as watched:
                # In single precision a sure victim's loss, and so its gradient, rounds to zero.
                # Apple's GPUs have no double precision, so the loss is taken on the processor.
                with fast_matmul(), acceleration.first_token_only(self.model):
                    logits = decisions(self.forward(inputs).logits.cpu().double())
                loss = torch.nn.functional.cross_entropy(logits, logits.argmax(1), reduction="sum")
                (gradient,) = torch.autograd.grad(loss, watched[0])
            if self.model.config.model_type == "xlnet":  # XLNet puts the batch second.
                gradient = gradient.transpose(0, 1)
            # Longformer and BigBird add padding of their own.
            norms = gradient[:, : masks.shape[1]].float().norm(dim=-1).cpu()
            for row, norm, mask in zip(rows, norms, masks.cpu(), strict=True):
                result[row] = norm[mask.bool()].numpy()
        return result

    def batches(self, tokens: Tokens) -> Iterator[_Inputs]:
        """Yield the texts' numbers, the padded inputs and the mask of each batch."""
        inputs = {name: tokens[name] for name in self.tokenizer.model_input_names if name in tokens}
        # A model that is kept on the disk moves its inputs itself.
        device = torch.device("cpu") if self.model.device.type == "meta" else self.model.device
        return padded_batches(inputs, self.reading, device)

    def forward(self, inputs: dict[str, torch.Tensor], **options: bool) -> Any:
        if not hasattr(self.model.config, "attention_type"):
            return self.model(**inputs, **options)
        # One short text turns BigBird's sparse attention off for good.
        body = self._body()
        with pauses.unbroken(), _STATE_LOCK, torch.random.fork_rng(devices=[]):
            if hasattr(body, "set_attention_type"):
                body.set_attention_type(self.model.config.attention_type)
            return self.model(**inputs, **options)

    def fingerprint(self) -> str:
        """Return a hash of the weights, the vocabulary, and how text is normalised and cut."""
        reading = [
            sorted(self.tokenizer.get_vocab().items()),
            self.tokens([_TOKENIZER_PROBE])["input_ids"],
            self.reading.window,
            self.tokenizer.truncation_side,
        ]
        summary = hashlib.sha256(json.dumps(reading).encode())
        for weights in hub.weights_of(self.model):
            summary.update(weights.detach().float().cpu().contiguous().numpy().data)
        return summary.hexdigest()[:32]

    def _counted_batches(self, tokens: Tokens, description: str) -> Iterator[_Inputs]:
        with counter(description, len(tokens["input_ids"])) as bar:
            for batch in self.batches(tokens):
                yield batch
                bar.update(len(batch[0]))

    def _pooled(self, state: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        mask = mask.to(state.device)
        if self.reading.pooling == "mean":
            return (state * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        places = torch.arange(1, mask.shape[1] + 1, device=mask.device)
        position = (mask * places).argmax(1) if self.reading.pooling == "last" else mask.argmax(1)
        return state[torch.arange(len(state)), position]

    @contextlib.contextmanager
    def _evaluating(self) -> Iterator[None]:
        if not self.model.training:
            yield
            return
        with pauses.unbroken():
            self.model.eval()
            try:
                yield
            finally:
                self.model.train()

    @contextlib.contextmanager
    def _watched_embeddings(self) -> Iterator[list[torch.Tensor]]:
        """Collect this thread's word embeddings as leaves, so no weight gets a gradient."""
        watched: list[torch.Tensor] = []

        def watch(output: torch.Tensor) -> torch.Tensor:
            watched.append(output.detach().requires_grad_())
            return watched[-1]

        with acceleration.changing_output(self._body().get_input_embeddings(), watch):
            yield watched

    def _body(self) -> Any:
        body = self.model.base_model
        return body.get_encoder() if self.model.config.is_encoder_decoder else body


def _tokenized(tokenizer: Any, texts: Sequence[Text], window: int, spans: bool) -> dict[str, Any]:
    tokens: dict[str, Any] = {"input_ids": []}
    options = {"return_offsets_mapping": True} if spans else {}
    with _TOKENIZER_LOCK:
        read = (
            from_fields([_enough_of(tokenizer, p, window) for p in fields(text)]) for text in texts
        )
        for chunk in in_chunks(read, len(texts), _CHARACTERS_PER_CALL):
            encoded = tokenizer(chunk, truncation=True, max_length=window, **options)
            owners = {"fields": map(encoded.sequence_ids, range(len(chunk)))} if spans else {}
            for name, rows in {**encoded, **owners}.items():
                tokens.setdefault(name, []).extend(rows)
    if spans and tokenizer.truncation_side == "left":
        _shift_spans(tokenizer, tokens, texts, window)
    return tokens


def _enough_of(tokenizer: Any, part: str, window: int) -> str:
    """Return the start of a long text, or its end, that is sure to overfill the window."""
    from_end, wanted, size = tokenizer.truncation_side == "left", 2 * window, 0
    while wanted > 0 and size + _BLOCK_CHARACTERS < len(part):
        start = len(part) - size - _BLOCK_CHARACTERS if from_end else size
        block = part[start : start + _BLOCK_CHARACTERS]
        ids = tokenizer(block, add_special_tokens=False, verbose=False)["input_ids"]
        wanted -= max(0, len(ids) - _TOKENS_PER_CUT)
        size += _BLOCK_CHARACTERS
    if wanted > 0:
        return part
    return part[-size:] if from_end else part[:size]


def _shift_spans(
    tokenizer: Any, tokens: dict[str, Any], texts: Sequence[Text], window: int
) -> None:
    """Move the spans to their places in the whole texts, whose starts `_enough_of` cut off."""
    for text, spans, owners in zip(texts, tokens["offset_mapping"], tokens["fields"], strict=True):
        with _TOKENIZER_LOCK:
            lost = [len(part) - len(_enough_of(tokenizer, part, window)) for part in fields(text)]
        for token, field in enumerate(owners):
            if field is not None:
                spans[token] = tuple(place + lost[field] for place in spans[token])
