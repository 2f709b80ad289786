"""A transformer with its tokenizer: logits, pooled layers and gradients, always in eval mode."""

import contextlib
import hashlib
import json
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from transformers.models.auto import modeling_auto

from textattack_detect._console import counter
from textattack_detect._errors import DetectError
from textattack_detect._models import hub, shortcuts
from textattack_detect._models.batching import padded_batches
from textattack_detect._models.products import Products, fast_products
from textattack_detect._text import Text

Pooling = Literal["first", "last", "mean"]
Tokens = dict[str, list[list[int]]]

# A fast tokenizer keeps its truncation settings as shared state.
_TOKENIZER_LOCK = threading.Lock()
_TOKENIZER_PROBE = "The Caf\u00e9's FILM, 1984."


class Encoder:
    def __init__(self, model: Any, tokenizer: Any, pooling: Pooling | None = None) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.pooling = pooling or _head_position(model.config)
        self.window = hub.window(model, tokenizer)
        self.pad_id = _pad_id(model, tokenizer)

    @classmethod
    def load(cls, name: str, flag: str) -> "Encoder":
        """Load any checkpoint's body, whatever head it was trained with."""
        # A pooler missing from the checkpoint is harmless: only hidden states are read.
        model = hub.load_model(transformers.AutoModel, name, flag, complete=False)
        return cls(model, hub.load_tokenizer(name, flag), _sentence_pooling(name, flag))

    def tokens(self, texts: Sequence[Text], **extras: bool) -> dict[str, Any]:
        """Unpadded token ids, truncated as TextAttack truncates them."""
        with _TOKENIZER_LOCK:
            encoded = self.tokenizer(list(texts), truncation=True, max_length=self.window, **extras)
        tokens = dict(encoded)
        if extras:
            tokens["fields"] = [encoded.sequence_ids(row) for row in range(len(texts))]
        for row, ids in enumerate(tokens["input_ids"]):
            if not ids:  # An empty text, under a tokenizer that adds no special tokens.
                ids.append(self.pad_id)
                for name in {"attention_mask", "token_type_ids"} & tokens.keys():
                    tokens[name][row].append(int(name == "attention_mask"))
        return tokens

    @property
    def classifies(self) -> bool:
        """False for a bare body, or a head of the user's own that only their wrapper can read."""
        kinds = type(self.model).__mro__
        return any(kind.__name__.endswith("ForSequenceClassification") for kind in kinds)

    def logits(self, tokens: Tokens, products: Products | None = None) -> torch.Tensor:
        result = torch.empty(len(tokens["input_ids"]), self.model.config.num_labels)
        with self._evaluating(), shortcuts.inference(self.model, products):
            for rows, inputs in self._batches(tokens, "Classifying"):
                result[rows] = self.model(**inputs).logits.float().cpu()
        return result

    def encode(self, texts: Sequence[Text]) -> tuple[torch.Tensor | None, NDArray[np.float32]]:
        """One pass: the logits, if the model has a head, and each layer's pooled state."""
        order, logits, layers = [], [], []
        with self._evaluating(), shortcuts.inference(self.model):
            for rows, inputs in self._batches(self.tokens(texts), "Encoding"):
                output = self.model(**inputs, output_hidden_states=True)
                states = output.get("decoder_hidden_states") or output.hidden_states
                pooled = [self._pooled(state, inputs["attention_mask"]) for state in states[1:]]
                layers.append(torch.stack(pooled, dim=1).float().cpu())
                order.extend(rows)
                if "logits" in output:
                    logits.append(output.logits.float().cpu())
        back = torch.tensor(order).argsort()
        return torch.cat(logits)[back] if logits else None, torch.cat(layers)[back].numpy()

    def saliency(self, tokens: Tokens) -> list[NDArray[np.float32]]:
        """Per token, the norm of the predicted class's loss gradient at its word embedding."""
        result: list[NDArray[np.float32]] = [np.empty(0, np.float32)] * len(tokens["input_ids"])
        for rows, inputs in self._batches(tokens, "Taking gradients"):
            with self._evaluating(), torch.enable_grad(), self._watched_embeddings() as watched:
                # In single precision a sure victim's loss, and so its gradient, rounds to zero.
                with fast_products():
                    logits = two_or_more_classes(self.model(**inputs).logits.double())
                loss = torch.nn.functional.cross_entropy(logits, logits.argmax(1), reduction="sum")
                (gradient,) = torch.autograd.grad(loss, watched[0])
            if self.model.config.model_type == "xlnet":  # XLNet puts the batch second.
                gradient = gradient.transpose(0, 1)
            norms = gradient.float().norm(dim=-1).cpu()
            for row, norm, mask in zip(rows, norms, inputs["attention_mask"].cpu(), strict=True):
                result[row] = norm[mask.bool()].numpy()
        return result

    def fingerprint(self) -> str:
        """A hash of the weights, the vocabulary, and how text is normalised and cut."""
        reading = [
            sorted(self.tokenizer.get_vocab().items()),
            self.tokens([_TOKENIZER_PROBE])["input_ids"],
            self.window,
            self.tokenizer.truncation_side,
        ]
        summary = hashlib.sha256(json.dumps(reading).encode())
        for _, weights in sorted(self.model.named_parameters()):
            summary.update(weights.detach().float().cpu().contiguous().numpy().data)
        return summary.hexdigest()[:32]

    def _batches(
        self, tokens: Tokens, description: str
    ) -> Iterator[tuple[list[int], dict[str, torch.Tensor]]]:
        inputs = {name: tokens[name] for name in self.tokenizer.model_input_names if name in tokens}
        left = self.tokenizer.padding_side == "left" and self.model.config.model_type == "xlnet"
        with counter(description, len(tokens["input_ids"])) as bar:
            for rows, batch in padded_batches(inputs, self.pad_id, self.model.device, left=left):
                yield rows, batch
                bar.update(len(rows))

    def _pooled(self, state: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        if self.pooling == "mean":
            return (state * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        places = torch.arange(1, mask.shape[1] + 1, device=mask.device)
        position = (mask * places).argmax(1) if self.pooling == "last" else mask.argmax(1)
        return state[torch.arange(len(state)), position]

    @contextlib.contextmanager
    def _evaluating(self) -> Iterator[None]:
        if not self.model.training:
            yield
            return
        self.model.eval()
        try:
            yield
        finally:
            self.model.train()

    @contextlib.contextmanager
    def _watched_embeddings(self) -> Iterator[list[torch.Tensor]]:
        """Collect this thread's word embeddings as leaves, so no weight gets a gradient."""
        watched: list[torch.Tensor] = []
        thread = threading.get_ident()

        def watch(_module: Any, _inputs: Any, output: torch.Tensor) -> torch.Tensor:
            if threading.get_ident() != thread:
                return output
            watched.append(output.detach().requires_grad_())
            return watched[-1]

        body = self.model.base_model
        if self.model.config.is_encoder_decoder:
            body = body.get_encoder()
        with body.get_input_embeddings().register_forward_hook(watch):
            yield watched


def two_or_more_classes(logits: torch.Tensor) -> torch.Tensor:
    """Expand a binary head's single logit to two."""
    return torch.cat([torch.zeros_like(logits), logits], 1) if logits.shape[1] == 1 else logits


def _head_position(config: Any) -> Pooling:
    """Where a classification head reads: the last token, unless the model is BERT-like."""
    causal = config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    masked = config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    return "last" if config.is_encoder_decoder or (causal and not masked) else "first"


def _sentence_pooling(name: str, flag: str) -> Pooling | None:
    """Mean pooling for a sentence-transformers checkpoint that was trained with it."""
    with hub.loading(name, flag):
        path = transformers.utils.cached_file(
            name, "1_Pooling/config.json", _raise_exceptions_for_missing_entries=False
        )
        uses_mean = path and json.loads(Path(path).read_bytes()).get("pooling_mode_mean_tokens")
    return "mean" if uses_mean else None


def _pad_id(model: Any, tokenizer: Any) -> int:
    """GPT-2 and its like have no pad token, and their heads look for the one in the config."""
    choices = (tokenizer.pad_token_id, model.config.pad_token_id, tokenizer.eos_token_id)
    pad_id = next((choice for choice in choices if choice is not None), None)
    if pad_id is None:
        raise DetectError("the tokenizer has neither a pad nor an end token; set its pad_token.")
    if model.config.pad_token_id is None:
        model.config.pad_token_id = pad_id
    return int(pad_id)
