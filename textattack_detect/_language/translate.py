"""A translation model that translates, scores given translations and decodes step by step."""

import hashlib
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import transformers

from textattack_detect._errors import DetectError
from textattack_detect._models import hub
from textattack_detect._models.batching import length_groups, pad
from textattack_detect._models.products import packed_products

Ids = tuple[int, ...]

# Scoring holds a row of logits, as wide as the vocabulary, for each token.
_SCORED_TOKENS_PER_BATCH = 512
# Embedding tables are often padded to a round size.
_SPARE_EMBEDDINGS = 128
_SAMPLED_WEIGHTS = 256


class Sources(NamedTuple):
    """Encoded inputs, a row each. They are encoded once and serve every search and score."""

    states: torch.Tensor
    mask: torch.Tensor

    def rows(self, numbers: Sequence[int]) -> "Sources":
        return Sources(self.states[list(numbers)], self.mask[list(numbers)])


class Translator:
    def __init__(self, name: str, flag: str) -> None:
        # The model first: a missing one gives a clearer error than its missing tokenizer.
        with hub.loading(name, flag), torch.random.fork_rng(devices=[]):
            model, report = transformers.AutoModelForSeq2SeqLM.from_pretrained(
                **hub.address(name), output_loading_info=True
            )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")
            self.tokenizer = hub.load_tokenizer(name, flag)
        self.model = model.to(hub.device()).eval()
        if fault := self._fault(report):
            raise DetectError(f"{name!r} {fault}. Pick another with {flag}.")
        self.products = packed_products(self.model)
        self.window = hub.window(model, self.tokenizer)
        self.fingerprint = self._fingerprint()
        self._special = set(self.tokenizer.all_special_ids)
        self._vocabulary_size = len(self.tokenizer)

    def _fault(self, report: dict[str, Any]) -> str | None:
        for kind in ("missing", "unexpected"):
            if keys := report[f"{kind}_keys"]:
                return f"does not match its config (weight {min(keys)} is {kind})"
        tokens, rows = len(self.tokenizer), self.model.get_input_embeddings().num_embeddings
        if not 0 <= rows - tokens <= _SPARE_EMBEDDINGS:
            return f"has {tokens:,} tokens in its vocabulary but {rows:,} in its weights"
        return None

    def _fingerprint(self) -> str:
        """Names cached results by content, because a folder or a hub name can be retrained."""
        digest = hashlib.sha256(repr(sorted(self.tokenizer.get_vocab().items())).encode())
        for weights in self.model.parameters():
            sample = weights.detach().flatten()[:: weights.numel() // _SAMPLED_WEIGHTS + 1]
            digest.update(sample.float().cpu().numpy().tobytes())
        return digest.hexdigest()

    def target_ids(self, text: str) -> Ids:
        """The tokens of `text` as an output, end token included."""
        return tuple(self.tokenizer(text_target=text, verbose=False)["input_ids"])

    def spelled(self, ids: Ids) -> str | None:
        """The text of an output, or None if it holds a token that is not text."""
        if max(ids, default=0) >= self._vocabulary_size or not self._special.isdisjoint(ids):
            return None
        pieces = self.tokenizer.convert_ids_to_tokens(list(ids))
        return str(self.tokenizer.convert_tokens_to_string(pieces))

    def fits(self, text: str) -> bool:
        return len(self.tokenizer(text, verbose=False)["input_ids"]) <= self.window

    @torch.inference_mode()
    def translate(self, texts: Sequence[str], beams: int) -> list[list[str]]:
        """The best `beams` translations of each text, from one batch."""
        inputs = self._inputs(texts)
        with self.products:
            outputs = self.model.generate(
                **inputs,
                do_sample=False,
                num_beams=beams,
                num_return_sequences=beams,
                # Room for a wordier language, but an end to a translator that repeats itself.
                max_length=min(3 * inputs["input_ids"].shape[1] + 10, self.window),
            )
        decoded = self.tokenizer.batch_decode(outputs, skip_special_tokens=True)
        return [decoded[start : start + beams] for start in range(0, len(decoded), beams)]

    @torch.inference_mode()
    def encode(self, texts: Sequence[str]) -> Sources:
        inputs = self._inputs(texts)
        with self.products:
            return Sources(self.model.get_encoder()(**inputs)[0], inputs["attention_mask"])

    @torch.inference_mode()
    def log_probabilities(self, sources: Sources, targets: Sequence[Ids]) -> torch.Tensor:
        """log P(target | source), summed over tokens: a row a target, a column a source."""
        count, start = len(sources.mask), self.model.config.decoder_start_token_id
        scores = torch.zeros(len(targets) * count, dtype=torch.float64)
        lengths = [len(target) for target in targets for _ in range(count)]
        for cells in length_groups(lengths, _SCORED_TOKENS_PER_BATCH):
            rows = [targets[cell // count] for cell in cells]
            batch = sources.rows([cell % count for cell in cells])
            inputs = pad([(start, *row[:-1]) for row in rows], 0)
            with self.products:
                logits = self.model(
                    encoder_outputs=(batch.states,),
                    attention_mask=batch.mask,
                    decoder_input_ids=inputs.to(self.model.device),
                    use_cache=False,
                ).logits
            labels = pad(rows, -1).flatten().to(self.model.device)
            losses = torch.nn.functional.cross_entropy(
                logits.flatten(0, 1).float(), labels, ignore_index=-1, reduction="none"
            )
            scores[cells] = -losses.cpu().double().view(len(cells), -1).sum(1)
        return scores.view(len(targets), count)

    def _inputs(self, texts: Sequence[str]) -> dict[str, torch.Tensor]:
        encoded = self.tokenizer(list(texts), padding=True, return_tensors="pt")
        return {key: encoded[key].to(self.model.device) for key in ("input_ids", "attention_mask")}


class JointDecoder:
    """Next-token log-probabilities for a beam of outputs, averaged over all the sources."""

    def __init__(self, translator: Translator, sources: Sources) -> None:
        self._model, self._products = translator.model, translator.products
        self._sources = self._batch = sources
        self._cache: Any = None

    def start(self) -> torch.Tensor:
        return self.advance([0], [self._model.config.decoder_start_token_id])

    @torch.inference_mode()
    def advance(self, parents: Sequence[int], tokens: Sequence[int]) -> torch.Tensor:
        """Make output i the last step's output `parents[i]` followed by `tokens[i]`."""
        count, device = len(self._sources.mask), self._model.device
        if self._cache is not None:
            rows = torch.tensor([p * count + j for p in parents for j in range(count)])
            self._cache.self_attention_cache.reorder_cache(rows)
            # All outputs attend to the same sources, so only a new beam size needs this copy.
            if len(rows) != len(self._batch.mask):
                self._cache.cross_attention_cache.reorder_cache(rows)
                self._batch = self._sources.rows(list(range(count)) * len(parents))
        with self._products:
            output = self._model(
                encoder_outputs=(self._batch.states,),
                attention_mask=self._batch.mask,
                decoder_input_ids=torch.tensor(tokens, device=device).repeat_interleave(count)[
                    :, None
                ],
                past_key_values=self._cache,
                use_cache=True,
            )
        self._cache = output.past_key_values
        scores: torch.Tensor = output.logits[:, -1].float().log_softmax(1)
        return scores.view(len(tokens), count, -1).mean(1).cpu()
