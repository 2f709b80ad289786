"""Semantically equivalent adversaries (Ribeiro, Singh & Guestrin 2018), a sentence at a time."""

from typing import Annotated, Any, ClassVar

from textattack import Attack
from textattack.attack_recipes import AttackRecipe
from textattack.goal_functions import UntargetedClassification

from textattack_detect._console import notice
from textattack_detect._language import translate
from textattack_detect._language.likelihood import load_language_model
from textattack_detect._language.meaning import Entailment
from textattack_detect._language.paraphrase import Paraphraser
from textattack_detect._language.pivots import PRESETS, load_translators, parse_pivots
from textattack_detect._language.rewording_filter import RewordingFilter
from textattack_detect._models import hub
from textattack_detect._settings import About
from textattack_detect.recipes._base import HubOnly, all_of, recipe
from textattack_detect.recipes._sentence_search import SentenceParaphrases, SentenceSearch

GUARD = "cross-encoder/nli-deberta-v3-small"
_T5 = PRESETS["t5"][0]


class SEA(AttackRecipe):
    """Paraphrases by back-translation that keep the meaning (after Ribeiro et al. 2018).

    1. A sentence is translated into each pivot language and back, with several beams. A
       back-translator that follows instructions also rewrites it directly.
    2. Each place where up to six words differ is a rewording. A whole back-translation nearly
       always has an error somewhere, but many of its parts are sound.
    3. A rewording is dropped if it is not English, changes a name or a part of speech, or costs 3
       nats under `language_model`. `guard` must find that its old and new words entail each other,
       with a probability of 0.7.
    4. The rewordings that hurt the victim are added up, the strongest first, within `max_edits` and
       half the sentence's words.
    5. A paraphrase counts if `guard` finds that it and the sentence entail each other, with a
       probability of 0.9. Rewordings that the flip does not need are undone.

    A longer text is attacked a sentence at a time, since translators cut long inputs short. Case,
    punctuation and spacing stay the original's, or a detector could key on them.

    Ribeiro et al.'s semantic score is S = min(1, exp(l(x') - l(x))), where l is the mean over
    pivots of the back-translator's log-probability. It asks the model that wrote the paraphrase,
    and so approves that model's errors. The forward score asks the other one: it is the mean of log
    P(t | x') - log P(t | x), where t is the best translation of x. Neither has a threshold by
    default. The guard's thresholds were set for `t5`.

    The published code searches all pivots at once with 100 beams, allows 4 edits, and selects by S
    alone. Liu et al. take the most confident flip, and this takes the one with the fewest edits.

    A result's `details` has the lowest `semantic_score`, `entailment` and `forward_score` of its
    sentences, `sentences_rewritten`, and `word_edits`. Use the last in place of TextAttack's share
    of perturbed words, which compares words by position.
    """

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
        if hub.device().type == "cuda" and translate.device() == "cpu":
            notice(
                "sea translates on the CPU, which is slower. On the GPU its translators need "
                "cuBLAS 12, as a torch for CUDA 12 brings it, and a CTranslate2 built for CUDA."
            )
        limits = log_threshold, forward_threshold, beams, pivot_beams, max_edits
        paraphraser = Paraphraser(pivots, models, RewordingFilter(*checks), *limits)
        paraphrases = SentenceParaphrases(paraphraser)
        attack = Attack(
            UntargetedClassification(model_wrapper),
            [],
            paraphrases,
            SentenceSearch(paraphrases, max_sentences),
        )
        attack.detect_provenance = {"translator_device": translate.device()}
        return attack
