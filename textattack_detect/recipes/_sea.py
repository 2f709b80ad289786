"""Semantically equivalent adversaries (Ribeiro, Singh & Guestrin 2018), a sentence at a time."""

from typing import Annotated, Any, ClassVar

from textattack import Attack
from textattack.attack_recipes import AttackRecipe
from textattack.goal_functions import UntargetedClassification

from textattack_detect._language.likelihood import load_language_model
from textattack_detect._language.meaning import Entailment
from textattack_detect._language.paraphrase import Paraphraser
from textattack_detect._language.pivots import PRESETS, load_translators, parse_pivots
from textattack_detect._language.rewording_filter import RewordingFilter
from textattack_detect._settings import About
from textattack_detect.recipes._base import HubOnly, all_of, recipe
from textattack_detect.recipes._sentence_search import SentenceParaphrases, SentenceSearch

GUARD = "cross-encoder/nli-deberta-v3-small"
_T5 = PRESETS["t5"][0]


class SEA(AttackRecipe):
    """Paraphrases by back-translation that keep the meaning (after Ribeiro et al. 2018)."""

    HUB_ONLY: ClassVar[HubOnly] = {
        "translators": ("t5", "the Marian translators", f"{_T5.forward} and {_T5.back}")
    }

    @staticmethod
    @recipe("sea")
    def build(
        model_wrapper: Any,
        *,
        translators: Annotated[
            str, About("marian, t5, FORWARD:BACK pairs of models, or a .json file")
        ] = "marian",
        guard: Annotated[str | None, About("NLI model that checks the meaning, or none")] = GUARD,
        language_model: Annotated[
            str | None, About("causal model that checks the grammar, or none")
        ] = "distilbert/distilgpt2",
        log_threshold: Annotated[
            float | None, About("lowest log of the semantic score; published: -10", -100, 0)
        ] = None,
        forward_threshold: Annotated[float | None, About("lowest forward score", -100, 0)] = None,
        max_edits: Annotated[int, About("most word edits in a sentence", 1)] = 8,
        beams: Annotated[int, About("back-translations of a sentence, over all pivots", 1)] = 24,
        pivot_beams: Annotated[int, About("translations tried in each pivot language", 1)] = 2,
        max_sentences: Annotated[int | None, About("most sentences tried in a text", 1)] = 10,
    ) -> Attack:
        pivots = parse_pivots(translators)
        models, *checks = all_of(
            "sea",
            lambda: load_translators(pivots),
            lambda: Entailment(guard, "--recipe-setting guard=NAME") if guard else None,
            lambda: language_model and load_language_model(language_model, "--language-model"),
            advise_hub_only=translators.lower() == "marian",
        )
        limits = log_threshold, forward_threshold, beams, pivot_beams, max_edits
        paraphraser = Paraphraser(pivots, models, RewordingFilter(*checks), *limits)
        paraphrases = SentenceParaphrases(paraphraser)
        return Attack(
            UntargetedClassification(model_wrapper),
            [],
            paraphrases,
            SentenceSearch(paraphrases, max_sentences),
        )
