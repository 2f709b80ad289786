"""Write a small monitor and log in today's formats, for later releases to open.

Run it once for a new format version, from an empty folder under tests/data. Never run it again.
"""

import json
import string
from pathlib import Path

import textattack
import torch
import transformers
from tiny_classifiers import TEXTS, config, save

from textattack_detect import Monitor
from textattack_detect._models.transformer_classifiers import load_classifier
from textattack_detect.recipes import PruthiGreedy


def main():
    words = ["film", "story", "good", "never", "great"]
    pieces = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    Path("vocab.txt").write_text(
        "\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words, *pieces])
    )
    tokenizer = transformers.BertTokenizerFast("vocab.txt", model_max_length=64, bos_token="[CLS]")
    Path("vocab.txt").unlink()
    torch.manual_seed(0)
    bert = config("bert", tokenizer, hidden_size=8, intermediate_size=8, initializer_range=0.5)
    model = transformers.BertForSequenceClassification(bert).eval()
    with torch.no_grad():  # Balance the classes.
        inputs = tokenizer(TEXTS[:99], padding=True, truncation=True, return_tensors="pt")
        model.classifier.bias -= model(**inputs).logits.mean(0)
    save("bert", model, tokenizer)
    gpt2 = config("gpt2", tokenizer, n_embd=8, initializer_range=0.5)
    save("lm", transformers.GPT2LMHeadModel(gpt2), tokenizer)
    Path("synonyms.json").write_text(json.dumps({"documentary": ["the"], "judge": ["and"]}))
    settings = {
        "mdre.encoders": "victim,bert",
        "rde.components": 2,
        "lm.model": "lm",
        "fgws.synonyms": "synonyms.json",
        **{f"disp.{part}": "bert" for part in ("discriminator", "estimator", "vectors")},
    }
    published = "softmax,mle,rde,lid,mdre,lm,gradmask,fgws,disp"
    store("", published, settings)
    store("combined-", "combined", {"combined.encoder": "bert", "combined.training_words": 2000})


def store(prefix, detectors, settings):
    wrapper = textattack.models.wrappers.HuggingFaceModelWrapper(*load_classifier("bert", ""))
    monitor = Monitor.fit(
        wrapper, TEXTS[10:110], detectors, None, TEXTS[110:130], settings=settings
    )
    monitor.save(f"{prefix}monitor")
    rows = [(text, int(wrapper([text]).argmax())) for text in TEXTS[:3]]
    attacker = textattack.Attacker(PruthiGreedy.build(wrapper), textattack.datasets.Dataset(rows))
    monitor.attach(attacker, log_to_jsonl=f"{prefix}log.jsonl")
    attacker.attack_dataset()
    # A folder that no machine has, so that the monitor must find its files beside itself.
    for file in (Path(f"{prefix}monitor/manifest.json"), Path(f"{prefix}log.jsonl")):
        file.write_text(file.read_text().replace(str(Path.cwd()), "/moved"))


if __name__ == "__main__":
    main()
