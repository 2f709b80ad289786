"""The evaluation's page."""

from collections.abc import Mapping, Sequence
from typing import Any

from textattack_detect._console import printable, progress
from textattack_detect._defaults import PROTOCOLS
from textattack_detect._evaluation import accuracy, tables
from textattack_detect._evaluation.metrics import BASELINE
from textattack_detect._evaluation.overview import training_notes, training_of
from textattack_detect._evaluation.results import LogResult
from textattack_detect._report import embedding_plots, score_plots
from textattack_detect._report.examples import KINDS, examples
from textattack_detect._report.template import rendered
from textattack_detect._settings import shown
from textattack_detect._tables.table import ROUGH


def page(summary: Mapping[str, Any], results: Sequence[LogResult], classes: Sequence[str]) -> str:
    """`summary` is the evaluation as a dict, and `classes` the victim's class names."""
    trained = training_notes(training_of(summary["monitor"]))
    return rendered(
        "report",
        {"percent": tables.percent, "setting": shown, "number": "{:,}".format},
        summary=summary,
        protocol=PROTOCOLS[summary["protocol"]],
        baseline=BASELINE,
        logs=[_section(result, trained) for result in progress(results, "Drawing")],
        kinds=KINDS,
        rough=ROUGH,
        min_class_size=embedding_plots.MIN_CLASS_SIZE,
        data={
            "classes": list(map(printable, classes)),
            "logs": [examples(result, len(results)) for result in results],
        },
    )


def _section(result: LogResult, trained: Sequence[str]) -> dict[str, Any]:
    if not result.figures:
        return {"result": result}
    return {
        "result": result,
        "guard": result.figures[result.guard],
        "counts": {
            "caught": sum(case.detection.flagged for case in result.attacks),
            "alarms": sum(case.detection.flagged for case in result.clean),
        },
        "comparison": _comparison(result),
        "remarks": [*tables.rough_notes(result), *trained],
        "titles": tables.titles(result),
        "accuracy_title": tables.accuracy_title(result),
        "accuracy": {accuracy.TITLES[key]: own for key, own in result.accuracy.items()},
        "colours": score_plots.colours(result),
        "curves": score_plots.roc_curves(result),
        "densities": score_plots.score_densities(result),
        "planes": embedding_plots.density_pictures(result.clean, result.attacks),
    }


def _comparison(result: LogResult) -> str:
    """The monitor against the baseline, no stronger than the interval allows."""
    if result.guard == BASELINE:
        return "The monitor is the baseline itself: the victim's own confidence."
    gain = result.figures[result.guard]["auroc_gain"]
    if gain.low <= 0 <= gain.high:
        verdict = "The monitor ranks these attacks neither clearly better nor worse than"
    else:
        verdict = f"The monitor ranks these attacks {'better' if gain.low > 0 else 'worse'} than"
    value, interval = tables.percent(gain, "auroc_gain")
    return f"{verdict} the victim's own confidence does: {value} points of AUROC {interval}."
