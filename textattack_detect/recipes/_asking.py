"""How an attack asks a black box, which may refuse a text or answer otherwise the next time."""

from collections.abc import Sequence
from typing import Any

import torch
from textattack.shared import AttackedText

from textattack_detect._errors import DetectError
from textattack_detect._io.records import UNANSWERED
from textattack_detect._models.black_boxes import LEAST_NOISE
from textattack_detect._models.victim import Victim
from textattack_detect._text import Text, in_chunks

# A success against a noisy victim must lead by so many standard deviations, up to these log-odds.
_DEVIATIONS = 3
_LARGEST_LEAD = 2.0
_CONFIRMATIONS = 2
# An attack has many tries, so a label that has been seen to change must hold this often.
_CONFIRMATIONS_OF_WAVERING_LABELS = 8


class NoAnswer(DetectError):
    """The victim has no answer for the text that was to be attacked."""


def require_scores(goal: Any) -> None:
    """Refuse a victim that is known to give only labels, if the goal's recipe needs more."""
    victim = getattr(goal.model, "victim", None)
    if (recipe := getattr(goal, "scores_needed_by", None)) and victim and not victim.gives_scores:
        raise DetectError(
            f"{recipe} needs scores, and {victim.name} gives only labels. retry, rewrite, "
            "disguise, padding and pruthi-random work on labels."
        )


def ask(goal: Any, texts: Sequence[AttackedText]) -> Any:
    """Return the victim's probabilities, in place of the goal's own call.

    A text that gets no answer, or whose change of class does not hold, counts as surely of its true
    class. So no search takes it for a success or for progress.
    """
    if not texts:
        return []
    victim, inputs = goal.model.victim, [text.tokenizer_input for text in texts]
    chunks = [inputs] if victim.is_remote else in_chunks(inputs, goal.batch_size)
    original = getattr(goal, "initial_attacked_text", None)
    is_original = original is None or list(texts) == [original]
    spare = "refusals" if is_original else "all"
    outputs = torch.cat([victim.outputs(chunk, spare) for chunk in chunks])
    require_scores(goal)
    logits, is_unanswered = victim.classes.logits(outputs), outputs.isnan().any(1)
    if original is None or is_original:
        if is_unanswered.any():
            raise NoAnswer("the model has no answer for the text itself")
        return logits.softmax(1)
    if count := int(is_unanswered.sum()):
        original.attack_attrs[UNANSWERED] = original.attack_attrs.get(UNANSWERED, 0) + count
    truth = goal.ground_truth_output
    is_void = is_unanswered | _unconfirmed(victim, inputs, logits, truth)
    found = logits.softmax(1)
    found[is_void] = torch.eye(found.shape[1], dtype=found.dtype)[truth]
    return found


def _unconfirmed(victim: Victim, texts: list[Text], logits: torch.Tensor, truth: int) -> Any:
    """Return which texts seem to change the class, but would not do so reliably."""
    box, leads = victim.black_box, _leads(victim, logits, truth)
    assert box is not None
    is_flip = leads > 0
    if box.estimator or not is_flip.any():
        return torch.zeros_like(is_flip)

    def leads_again(rows: torch.Tensor) -> torch.Tensor:
        again = box.logits([texts[row] for row in rows], spare="all", again=True)
        return _leads(victim, victim.classes.logits(again), truth)

    # A steady victim proves itself on one text, by giving the same scores again.
    best = leads.nan_to_num(-1).argmax()[None]
    if victim.gives_scores and (leads_again(best) - leads[best]).abs() <= LEAST_NOISE:
        return torch.zeros_like(is_flip)
    noise = box.noise(texts[0]) if victim.gives_scores else 0
    is_held = leads > min(_DEVIATIONS * noise, _LARGEST_LEAD)
    for number in range(_CONFIRMATIONS_OF_WAVERING_LABELS):
        is_enough = number >= _CONFIRMATIONS and (victim.gives_scores or not box.has_wavered)
        if is_enough or not len(rows := is_held.nonzero()[:, 0]):
            break
        is_held[rows] = (again := leads_again(rows)) > 0
        box.has_wavered |= bool((again <= 0).any())
    return is_flip & ~is_held


def _leads(victim: Victim, logits: torch.Tensor, truth: int) -> torch.Tensor:
    """Return how far each text's best escape leads the classes that it must leave."""
    to_leave = torch.tensor(victim.classes.protected or [truth])
    is_left = torch.isin(torch.arange(logits.shape[1]), to_leave)
    return logits[:, ~is_left].amax(1) - logits[:, is_left].amax(1)
