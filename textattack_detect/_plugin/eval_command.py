"""`textattack eval`, on the data files and victims that `textattack attack` takes."""

from typing import Any

from textattack.commands.eval_model_command import ModelEvalArgs
from textattack.shared import logger

from textattack_detect._errors import DetectError
from textattack_detect._heads import Head
from textattack_detect._io.hub_sets import text_at
from textattack_detect._plugin.building import victim_of
from textattack_detect._plugin.dataset import AttackData
from textattack_detect._plugin.options import Options
from textattack_detect._text import in_chunks


def run_eval(stock: dict[str, Any], options: Options) -> None:
    arguments = ModelEvalArgs(**stock)
    start, count = arguments.num_examples_offset, arguments.num_examples
    if start < 0 or not (count > 0 or count == -1):
        raise DetectError("--num-examples must be above 0 or be -1, and its offset 0 or more.")
    data = AttackData(arguments, options)
    victim = victim_of(arguments, Head.stated(options.head, options.threshold, options.protect))
    dataset = data.for_victim(victim, to_measure=True)
    rows = range(len(dataset))[start:][: None if count == -1 else count]
    chunks = in_chunks(text_at(dataset, row) for row in rows)
    answers = (int(found) for texts in chunks for found in victim.probabilities(texts).argmax(1))
    side = victim.classes.side
    right = sum(side(a) == side(dataset[row][1]) for a, row in zip(answers, rows, strict=True))
    logger.info(f"Got {len(rows)} predictions.")
    logger.info(f"Correct {right}/{len(rows)} ({right / len(rows):.2%})")
