"""Set the stand-ins of --hub-only against swaps that the real constraints accepted.

Every swap in a public TextFooler or BAE log passed NLTK's tagger and the Universal Sentence
Encoder. This prints how many the stand-ins accept, and the ratio of the two encoders' distances at
which nine in ten pass. The ratio in use is BAE's, as TextFooler's synonyms seldom come near their
limit. No text is read that is in a test cell.
"""

import argparse
from pathlib import Path

import numpy as np
from tabulate import tabulate
from textattack.shared import AttackedText

from textattack_detect import read_log
from textattack_detect._models.frozen import FrozenTextEncoder
from textattack_detect.recipes import _stock

# Each recipe's threshold and metric, and the fewest words in a text.
LOGS = {
    "bert-base-uncased-sst2_textfooler.csv": (0.840845057, "angular", 15),
    "bert-base-uncased-imdb_bae.csv.gz": (0.936338023, "cosine", 160),
}
WINDOW, SWAPS = 15, 500


def swaps(path: Path, shortest: int) -> list[tuple[AttackedText, int, str]]:
    found = []
    for record in read_log(path):
        old, new = AttackedText(record.original), AttackedText(record.perturbed)
        if record.outcome == "successful" and old.num_words == new.num_words >= shortest:
            found += [(old, index, new.words[index]) for index in sorted(old.all_words_diff(new))]
    return [found[i] for i in np.random.default_rng(0).permutation(len(found))[:SWAPS]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds wild/rde")
    folder = parser.parse_args().data / "wild" / "rde"
    encoder = FrozenTextEncoder(_stock.SENTENCE_ENCODER, "another name")
    tagger, table = _stock.SameWordClass(allow_verb_noun_swap=True), []
    for name, (threshold, metric, shortest) in LOGS.items():
        constraint = _stock.SimilarSentence(encoder, threshold, metric, window_size=WINDOW)
        tried = swaps(folder / name, shortest)
        texts = [old.replace_word_at_index(index, word) for old, index, word in tried]
        for text, (old, _, _) in zip(texts, tried, strict=True):
            text.attack_attrs["last_transformation"] = None
            constraint.call_many([text], old)
        cosines = np.array([text.attack_attrs["similarity_score"] for text in texts])
        table.append(
            {
                "log": name,
                "swaps": len(tried),
                "word class accepts": np.mean([tagger.allows(o.words[i], w) for o, i, w in tried]),
                "encoder accepts": np.mean(cosines >= constraint.threshold),
                "ratio": np.quantile(1 - cosines, 0.9) / (1 - _stock.as_cosine(threshold, metric)),
            }
        )
    print(tabulate(table, "keys", "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
