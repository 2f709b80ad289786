"""Defaults that the API and both commands share. It imports nothing, so `--help` can use it."""

DEFAULT_DETECTORS = ("combined",)
DEFAULT_FPR = 0.05
DEFAULT_REFERENCE_SIZE = 4000
DEMO_VICTIM = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
# With fewer successful attacks, figures come with a warning.
FEW_ATTACKS = 30
_CAUGHT = "The share of attacks flagged at the threshold that was calibrated for {} false alarms."
_OFF_THE_CURVE = "The share of attacks above the score that {} of these very clean texts pass."
FIGURES = {
    "caught": ("Caught", _CAUGHT.format("{rate}")),
    "caught_at_1": ("Caught at 1%", _CAUGHT.format("1%")),
    "caught_at_5": ("Caught at 5%", _CAUGHT.format("5%")),
    "false_alarms": ("False alarms", "The share of clean texts flagged, when set to {rate}."),
    "attacked_guarded": (
        "Guarded accuracy",
        "The accuracy of the robust prediction when every text is attacked. It is the victim's "
        "own for a detector that offers none.",
    ),
    "corrected": ("Corrected", "The share of attacks whose robust prediction is right."),
    "auroc": ("AUROC", "How often an attack scores above a clean text; 50 is chance."),
    "pair_accuracy": (
        "Against the originals",
        "Accuracy on pairs of an attack and its own original; 50 is chance. A detector with a high "
        "AUROC and near 50 here knows which texts are easy to attack, and does not see the attack.",
    ),
    **{
        f"tpr_at_{rate}": (f"TPR at {rate}%", _OFF_THE_CURVE.format(f"{rate}%"))
        for rate in (1, 5, 10)
    },
}
"""The title and the meaning of each figure that a table of detectors by attacks can show."""

AUDIT_MINUTES = 15.0
AUDIT_FAMILIES = {
    "retries": "retry",
    "padding": "padding",
    "disguises": "disguise",
    "typos": "pruthi-greedy",
    "synonyms": "alzantot-txl",
    "characters": "charmer",
    "paraphrases": "sea",
    "rewrites": "rewrite",
}
"""The recipe of each family. The quickest come first, and leave their spare time to the others."""
USUAL_FAMILIES = tuple(name for name in AUDIT_FAMILIES if name != "rewrites")
"""A model that rewrites is too slow on a CPU for the default minutes."""

SERVED_CHARACTERS = 20_000
SERVED_SECONDS = 300.0
TOKEN_VARIABLE = "TEXTATTACK_DETECT_TOKEN"
FEEDBACK_TOKEN_VARIABLE = "TEXTATTACK_DETECT_FEEDBACK_TOKEN"

MEMORY_HOURS = 24.0
MEMORY_TEXTS = 100_000
CONFIRMED_DAYS = 30.0
CLEARED_DAYS = 365.0
MEMORY_VARIABLE = "TEXTATTACK_DETECT_MEMORY"
MEMORY_KEY_VARIABLE = "TEXTATTACK_DETECT_MEMORY_KEY"

KEY_VARIABLE = "TEXTATTACK_DETECT_KEY"
"""It holds the key of a victim's endpoint, unless the endpoint's description names another."""
ENDPOINT_QUERIES = 50_000
MAX_QUERIES_OPTION = (
    "N",
    "The most texts that the whole run may send to the model, retries included. Default: "
    f"{ENDPOINT_QUERIES:,} for an endpoint, and otherwise no limit.",
)

RECIPES = {
    "pruthi-greedy": ("_pruthi", "PruthiGreedy"),
    "pruthi-random": ("_pruthi", "PruthiRandom"),
    "alzantot-txl": ("_alzantot", "AlzantotTXL"),
    "sea": ("_sea", "SEA"),
    "disguise": ("_disguise", "Disguise"),
    "padding": ("_padding", "Padding"),
    "retry": ("_retry", "Retry"),
    "charmer": ("_charmer", "Charmer"),
    "rewrite": ("_rewrite", "Rewrite"),
}
"""The module in `recipes` and the class of each of our recipes, by its command-line name."""
NEED_SCORES = ("pruthi-greedy", "alzantot-txl", "sea", "charmer")
"""These recipes of ours refuse a victim that gives only labels."""
RECIPE_METHODS = {
    **dict.fromkeys(("pruthi-greedy", "pruthi-random", "disguise", "padding"), 2),
    **dict.fromkeys(("alzantot-txl", "sea"), 3),
}
"""The method version of each recipe that is past version 1. Raise it when the recipe finds other
attacks than before with the same settings."""
BEFORE_LINKS = {"pruthi-greedy": 1, "pruthi-random": 1, "alzantot-txl": 2, "sea": 2}
"""These earlier methods find today's attacks on English text with no link, number or markup."""
FEWEST_FILLER_WORDS = 3
"""A shorter text of the data is not used as filler."""
USUAL_QUERIES = {
    **{"retry": 8, "rewrite": 8, "padding": 12, "disguise": 30, "sea": 50},
    **{"pruthi-greedy": 100, "alzantot-txl": 100, "pruthi-random": 300, "charmer": 1200},
}
"""Roughly how often each recipe asks about a sentence, for a run's estimate of its cost."""
DETECTOR_METHODS = {
    **dict.fromkeys(("softmax", "mle", "rde", "lid", "lm", "gradmask"), 1),
    **dict.fromkeys(("mdre", "fgws", "disp"), 2),
    "combined": 3,
}
"""Each built-in detector's `method_version`, which the leaderboard reads without loading torch."""
RESULTS_VERSION = "19e5214473469006f846689e5b06f887"
"""Any new string marks every suite's results as stale. Change it when a fit, a score or a figure
changes and no method version does. `benchmarks/verify.py` notices such a change."""

STANDARD_RECIPES = {
    "textfooler": ("textfooler_jin_2019", "TextFoolerJin2019"),
    "bae": ("bae_garg_2019", "BAEGarg2019"),
    "bert-attack": ("bert_attack_li_2020", "BERTAttackLi2020"),
    "pwws": ("pwws_ren_2019", "PWWSRen2019"),
    "textbugger": ("textbugger_li_2018", "TextBuggerLi2018"),
    "deepwordbug": ("deepwordbug_gao_2018", "DeepWordBugGao2018"),
}
"""The module and the class of each of TextAttack's own recipes that can run on stand-ins."""

HEAD_OPTIONS = {
    "protect": (
        "CLASSES",
        "The classes that an attacker wants to escape, such as spam: a comma list. Only texts of "
        "these are attacked, and only texts that the model allows are flagged.",
    ),
    "head": (
        "KIND",
        "single-label, multi-label or one-logit, if the model does not say so itself.",
    ),
    "threshold": (
        "P",
        "The probability from which a label applies: 0.5, or by label, as toxic=0.7,threat=0.3.",
    ),
    "classes": (
        "NAMES",
        "The classes of a model that gives only labels, or no names for its scores: a comma list.",
    ),
}

DEFAULT_PROTOCOL = "yoo-2"
PROTOCOLS = {
    "yoo-2": "every original against every attack (Yoo et al., scenario 2)",
    "yoo-1": "attacks against as many originals of other rows (Yoo et al., scenario 1)",
    "liu": "each attack against its own original (Liu et al.)",
}

READING_OPTIONS = {
    "encoding": ("NAME", "of the text files, such as cp1252 or utf-16 (default: utf-8)"),
    "sheet": ("NAME", "of an .xlsx file in which several hold a table"),
}


def is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def is_described(name: str) -> bool:
    """Tell whether a model's name is a URL, or a TOML file that describes the model."""
    return is_url(name) or name.lower().endswith(".toml")
