"""Real Marian models, small enough to train in seconds on a toy language."""

import dataclasses
import functools
import io
import json
import warnings

import sentencepiece
import torch
import transformers

from textattack_detect._language.translation import OTHER_PROBE, PRESETS, PROBE, Pivot

# Each translation stands for several English sentences, which are then paraphrases.
MEANINGS = {
    "le film est bon.": ["The film is good.", "The movie is good.", "The film is fine."],
    "le film est nul.": ["The film is bad.", "The movie is bad."],
    "les enfants jouent.": [PROBE],
    "mon frere achete.": [OTHER_PROBE],
}
CODES = {">>fr<<": str, ">>pt<<": str.upper}


@functools.cache
def default_pivots(parent):
    """The default pivots, with tiny models saved under `parent` for the published ones."""
    folder = parent / "marian"
    folder.mkdir()
    triples = [
        (code, english, spell(foreign))
        for foreign, sentences in MEANINGS.items()
        for english in sentences
        for code, spell in CODES.items()
    ]
    tokenizer = _tokenizer(folder, [text for _, *texts in triples for text in texts])
    forward = [(f"{code} {english}", foreign) for code, english, foreign in triples]
    back = [(foreign, english) for _, english, foreign in triples]
    for name, pairs in (("forward", forward), ("back", back)):
        _trained(tokenizer, pairs).save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
    names = str(folder / "forward"), str(folder / "back")
    return tuple(Pivot(*names, pivot.forward_prefix) for pivot in PRESETS["marian"])


def pivots_file(parent):
    """The same, for --translators."""
    path = parent / "pivots.json"
    path.write_text(json.dumps(list(map(dataclasses.asdict, default_pivots(parent)))))
    return path


def _tokenizer(folder, texts):
    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=pieces,
        vocab_size=110,
        model_type="bpe",
        character_coverage=1.0,
        minloglevel=2,
    )
    (folder / "pieces.spm").write_bytes(pieces.getvalue())
    model = sentencepiece.SentencePieceProcessor(model_proto=pieces.getvalue())
    tokens = ["</s>", "<unk>", *map(model.id_to_piece, range(3, len(model))), *CODES, "<pad>"]
    (folder / "vocab.json").write_text(json.dumps({token: n for n, token in enumerate(tokens)}))
    files = [str(folder / name) for name in ("pieces.spm", "pieces.spm", "vocab.json")]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")
        return transformers.MarianTokenizer(*files)


def _trained(tokenizer, pairs):
    torch.manual_seed(0)
    halves = {"layers": 1, "attention_heads": 2, "ffn_dim": 48}
    config = transformers.MarianConfig(
        vocab_size=len(tokenizer),
        d_model=32,
        max_position_embeddings=128,
        scale_embedding=True,
        dropout=0.0,
        init_std=0.1,
        pad_token_id=tokenizer.pad_token_id,
        decoder_start_token_id=tokenizer.pad_token_id,
        **{f"{half}_{key}": n for half in ("encoder", "decoder") for key, n in halves.items()},
    )
    model = transformers.MarianMTModel(config)
    sources, targets = map(list, zip(*pairs, strict=True))
    batch = tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
    batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(120):
        optimiser.zero_grad()
        model(**batch).loss.backward()
        optimiser.step()
        # As in the published models, where decoding starts from a vector of zeros.
        model.get_input_embeddings().weight.data[tokenizer.pad_token_id] = 0
    return model
