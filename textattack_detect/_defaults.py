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
    "padding": "padding",
    "disguises": "disguise",
    "typos": "pruthi-greedy",
    "synonyms": "alzantot-txl",
    "paraphrases": "sea",
}
"""The recipe of each family. The quickest come first, and leave their spare time to the others."""

SERVED_CHARACTERS = 20_000
SERVED_SECONDS = 300.0
TOKEN_VARIABLE = "TEXTATTACK_DETECT_TOKEN"

RECIPES = {
    "pruthi-greedy": ("_pruthi", "PruthiGreedy"),
    "pruthi-random": ("_pruthi", "PruthiRandom"),
    "alzantot-txl": ("_alzantot", "AlzantotTXL"),
    "sea": ("_sea", "SEA"),
    "disguise": ("_disguise", "Disguise"),
    "padding": ("_padding", "Padding"),
}
"""The module in `recipes` and the class of each of our recipes, by its command-line name."""
RECIPE_METHODS = {"alzantot-txl": 2, "sea": 2}
"""The method version of each recipe that is past version 1. Raise it when the recipe finds other
attacks than before with the same settings."""
DETECTOR_METHODS = {
    **dict.fromkeys(("softmax", "mle", "rde", "lid", "lm", "gradmask"), 1),
    **dict.fromkeys(("mdre", "fgws", "disp", "combined"), 2),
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
