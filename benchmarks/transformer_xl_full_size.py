"""Build the published Transformer-XL's architecture with random weights, then load and time ours.

pip install --no-deps --target OLD transformers==4.35.2 tokenizers==0.15.2
PYTHONPATH=OLD python benchmarks/transformer_xl_full_size.py write FOLDER
python benchmarks/transformer_xl_full_size.py read FOLDER

`write` saves 1.1 GB from that release's own class, and its losses for `read` to compare with.
"""

import argparse
import json
import resource
import time
from pathlib import Path

import numpy as np
import torch
import transformers

from textattack_detect._language.lm.base import Slot
from textattack_detect._language.lm.transformer_xl import TransformerXL, read_checkpoint

IDS = [5, 19_999, 20_000, 39_999, 40_000, 199_999, 200_000, 267_734, 17, 123_456]


@torch.no_grad()
def write(folder: Path) -> None:
    torch.manual_seed(0)
    # The defaults of this config are those of transfo-xl-wt103.
    model = transformers.TransfoXLLMHeadModel(transformers.TransfoXLConfig()).eval()
    model.config.save_pretrained(folder)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    words = ["<eos>", "<unk>", *(f"w{number}" for number in range(2, model.config.vocab_size))]
    (folder / "vocab.txt").write_text("\n".join(words))
    scores = model(torch.tensor([[0, *IDS[:-1]]])).prediction_scores[0]
    (folder / "losses.json").write_text(json.dumps((-scores[range(len(IDS)), IDS]).tolist()))


def read(folder: Path) -> None:
    start = time.process_time()
    model = read_checkpoint(str(folder), json.loads((folder / "config.json").read_bytes()))
    print(
        f"loaded {len(model.network.state_dict())} keys in {time.process_time() - start:.1f} CPU s"
    )
    ours = model.token_losses([" ".join(f"w{number}" for number in IDS)])[0].losses
    difference = np.abs(ours - json.loads((folder / "losses.json").read_bytes())).max()
    print(f"losses differ from those of transformers by at most {difference:.0e}")
    for length in (20, 300):
        rank(model, length)


def rank(model: TransformerXL, length: int) -> None:
    """Eight candidates for every third word, as frequent as words of natural text."""
    rng = np.random.default_rng(0)
    words = [f"w{int(n)}" for n in np.exp(rng.uniform(1, np.log(267_735), 9 * length))]
    text = " ".join(words[:length])
    spans = model.tokenize([text])[0].spans[::3]
    slots = [Slot(*span, words[length + 8 * i :][:8]) for i, span in enumerate(spans)]
    start = time.process_time()
    model.slot_losses(text, slots)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"{8 * len(slots)} candidates in {length} words: {time.process_time() - start:.1f} CPU s; "
        f"peak memory so far {peak:.2f} GiB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("step", choices=["write", "read"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    (write if arguments.step == "write" else read)(arguments.folder)


if __name__ == "__main__":
    main()
