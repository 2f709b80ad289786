"""Write data/transformer_xl_expected.json from a transformers release whose model still works.

pip install --no-deps --target OLD transformers==4.35.2 tokenizers==0.15.2 sacremoses
PYTHONPATH=OLD python tests/support/make_transformer_xl_expected.py
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from tiny_language_models import XL_EXPECTED, XL_SETTINGS, seeded_weights

SENTENCES = [
    "A well-made film, isn't it?",
    "It cost $3.5 million (or 1,000 times less) in the 1990's.",
    "Mr. Smith's dog left the U.S. on Monday... and didn't come back!",
    "\u201cIt\u2019s fine,\u201d she said; 'really' -- 10/10, 50% off: yes.",
    "The caf\u00e9 was state-of-the-art, <unk> or not.",
]


def log_probabilities(model, ids, segment):
    """Position x vocabulary, with the memory carried from segment to segment."""
    memory, rows = None, []
    for part in torch.tensor([ids]).split(segment, 1):
        output = model(part, mems=memory)
        memory = output.mems
        rows.append(output.prediction_scores[0])
    return torch.cat(rows)


def moses_tokens(sentences):
    with tempfile.TemporaryDirectory() as folder:
        vocabulary = Path(folder, "vocab.txt")
        vocabulary.write_text("<eos>\n<unk>\n")
        tokenizer = transformers.TransfoXLTokenizer(vocab_file=str(vocabulary))
    return {sentence: tokenizer.tokenize(sentence) for sentence in sentences}


@torch.no_grad()
def main():
    model = transformers.TransfoXLLMHeadModel(transformers.TransfoXLConfig(**XL_SETTINGS)).eval()
    # Parameters are listed once each, so the library decides what is tied, not our code.
    shapes = {key: list(value.shape) for key, value in model.named_parameters()}
    for key, value in seeded_weights(shapes).items():
        model.get_parameter(key).copy_(value)
    # Longer than our own segments, and than the memory many times over.
    ids = [0, *np.random.RandomState(1).randint(XL_SETTINGS["vocab_size"], size=300).tolist()]
    scores = log_probabilities(model, ids[:-1], 7)
    assert torch.allclose(scores, log_probabilities(model, ids[:-1], 300), atol=2e-5)
    expected = {
        "transformers": transformers.__version__,
        "shapes": shapes,
        "keys": sorted(model.state_dict()),
        "inv_freq": model.transformer.pos_emb.inv_freq.tolist(),
        "ids": ids[1:],
        "losses": (-scores[range(300), ids[1:]]).double().numpy().round(6).tolist(),
        "next_word_losses": {
            n: (-scores[n]).double().numpy().round(6).tolist() for n in (0, 5, 270)
        },
        "tokens": moses_tokens(SENTENCES),
    }
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in expected.items())
    XL_EXPECTED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
