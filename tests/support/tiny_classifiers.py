"""Tiny transformers, built from the shipped sample, so that the tests download nothing."""

import json
import re
import string
from collections import Counter
from importlib import resources
from types import SimpleNamespace

import torch
import transformers

from textattack_detect import Monitor

SAMPLE = resources.files("textattack_detect") / "_resources" / "reviews.tsv"
_ROWS = [line.split("\t") for line in SAMPLE.read_text(encoding="utf-8").splitlines()[1:]]
TEXTS = [text for text, _ in _ROWS]
LABELS = [int(label == "positive") for _, label in _ROWS]
WINDOW = 64
_SENTIMENTS = {0: "NEGATIVE", 1: "POSITIVE"}


def tokenizer(folder):
    counts = Counter(re.findall("[a-z]+", " ".join(TEXTS).lower()))
    characters = string.ascii_lowercase + string.digits
    vocabulary = [
        *("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"),
        *characters + string.punctuation,
        *(f"##{character}" for character in characters),
        *sorted(word for word in counts if len(word) > 1),
    ]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "vocab.txt").write_text("\n".join(vocabulary))
    return transformers.BertTokenizerFast(str(folder / "vocab.txt"), model_max_length=WINDOW)


def config(family, vocabulary, **options):
    bert = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    bert |= {"intermediate_size": 32, "max_position_embeddings": WINDOW + 2}
    decoder = bert | {"num_key_value_heads": 2, "head_dim": 16}
    shapes = {
        **dict.fromkeys(("bert", "albert", "electra", "mpnet", "fnet", "modernbert"), bert),
        **dict.fromkeys(("camembert", "xlm-roberta"), bert | {"type_vocab_size": 2}),
        **dict.fromkeys(("llama", "mistral", "qwen2", "qwen3", "gemma"), decoder),
        "deberta": bert | {"relative_attention": True, "pooler_hidden_size": 32},
        "convbert": bert | {"embedding_size": 32},
        "canine": bert | {"num_hash_buckets": WINDOW + 2, "local_transformer_stride": 8},
        "longformer": bert | {"attention_window": 8},
        "big_bird": bert | {"block_size": 4, "num_random_blocks": 1},
        "t5": {"d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 2, "num_heads": 2}
        | {"decoder_start_token_id": 0},
        "roberta": bert | {"type_vocab_size": 2},
        "deberta-v2": bert | {"relative_attention": True, "pooler_hidden_size": 32},
        "distilbert": {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 32},
        "xlnet": {"d_model": 32, "n_layer": 2, "n_head": 2, "d_inner": 32},
        "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": WINDOW},
        "bart": {
            "d_model": 32,
            "decoder_start_token_id": 3,
            **{f"{side}_layers": 2 for side in ("encoder", "decoder")},
            **{f"{side}_attention_heads": 2 for side in ("encoder", "decoder")},
            **{f"{side}_ffn_dim": 32 for side in ("encoder", "decoder")},
        },
    }
    ids = {"vocab_size": len(vocabulary), "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    ids |= {"cls_token_id": 2, "sep_token_id": 3} if family == "modernbert" else {}
    return transformers.AutoConfig.for_model(family, **(shapes[family] | ids | options))


def classifier(folder, family="bert", seed=0, **options):
    """An untrained model whose outputs still vary with the text."""
    vocabulary = tokenizer(folder)
    if family not in ("bert", "roberta", "deberta-v2", "xlnet"):
        names = ["input_ids", "token_type_ids" if family == "fnet" else "attention_mask"]
        vocabulary.model_input_names = vocabulary.init_kwargs["model_input_names"] = names
    if family == "xlnet":
        vocabulary.padding_side = "left"
    torch.manual_seed(seed)
    settings = config(family, vocabulary, **({"initializer_range": 0.3, "init_std": 0.3} | options))
    model = transformers.AutoModelForSequenceClassification.from_config(settings).eval()
    return model, vocabulary


def balanced(model, vocabulary):
    """With its head moved so that it gives every class, as the victim of a fit must."""
    inputs = vocabulary(TEXTS[:60], padding=True, truncation=True, return_tensors="pt")
    head = [module for module in model.modules() if isinstance(module, torch.nn.Linear)][-1]
    if head.bias is not None:
        with torch.no_grad():
            head.bias -= model(**inputs).logits.mean(0)
    return model, vocabulary


def wrapped(model, vocabulary):
    """As an attack asks it."""
    from textattack.models.wrappers import HuggingFaceModelWrapper

    from textattack_detect.recipes import wrap

    return wrap(HuggingFaceModelWrapper(model, vocabulary))


def save(folder, model, vocabulary):
    model.save_pretrained(folder)
    vocabulary.save_pretrained(folder)
    return str(folder)


def _sentiment(folder):
    model, vocabulary = classifier(folder, initializer_range=0.05, id2label=_SENTIMENTS)
    optimiser = torch.optim.AdamW(model.parameters(), 3e-3)
    for _ in range(5):
        for rows in torch.randperm(len(TEXTS)).split(45):
            inputs = vocabulary([TEXTS[i] for i in rows], padding=True, return_tensors="pt")
            model(**inputs, labels=torch.tensor(LABELS)[rows]).loss.backward()
            optimiser.step()
            optimiser.zero_grad()
    return save(folder, model, vocabulary)


def save_all(root):
    names = {0: "contradiction", 1: "entailment", 2: "neutral"}
    vocabulary = tokenizer(root / "lm")
    vocabulary.bos_token = "[CLS]"
    torch.manual_seed(0)
    language_model = transformers.GPT2LMHeadModel(config("gpt2", vocabulary, initializer_range=0.3))
    synonyms = root / "synonyms.json"
    common = ["film", "good", "never", "story"]
    words = sorted(set(re.findall("[a-z]{4,}", " ".join(TEXTS).lower())))
    synonyms.write_text(json.dumps({word: [common[len(word) % 4]] for word in words}))
    found = SimpleNamespace(
        victim=_sentiment(root / "victim"),
        pairs=save(root / "pairs", *classifier(root / "pairs", seed=2, id2label=names)),
        encoder=save(
            root / "encoder", *balanced(*classifier(root / "encoder", seed=1, id2label=_SENTIMENTS))
        ),
        lm=save(root / "lm", language_model, vocabulary),
        masked=save(
            root / "masked",
            transformers.BertForMaskedLM(config("bert", vocabulary)),
            tokenizer(root / "masked"),
        ),
        synonyms=str(synonyms),
    )
    found.settings = {
        "mdre.encoders": f"victim,{found.encoder}",
        "rde.components": 4,
        "lm.model": found.lm,
        "fgws.synonyms": found.synonyms,
        **{f"disp.{part}": found.encoder for part in ("discriminator", "estimator", "vectors")},
        "disp.training_words": 4000,
        "disp.learning_rate": 3e-3,
        "disp.threshold": 0.1,
        "disp.sure": 1,
        "combined.encoder": found.encoder,
        "combined.training_words": 4000,
        **{f"{name}.speller": found.masked for name in ("combined", "fgws", "disp")},
    }
    return found


def settings_for(models, *detectors):
    return {key: value for key, value in models.settings.items() if key.split(".")[0] in detectors}


def fit_on(model, texts, *arguments, **options):
    """A monitor that is also calibrated on these texts."""
    return Monitor.fit(model, texts, *arguments, calibration=texts, **options)
