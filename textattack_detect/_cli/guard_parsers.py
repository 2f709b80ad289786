"""The arguments of `audit`, `serve` and `recalibrate`."""

from textattack_detect._cli.shared_options import (
    Parser,
    add_detectors,
    add_head,
    add_monitor,
    add_text_columns,
)
from textattack_detect._defaults import (
    AUDIT_FAMILIES,
    AUDIT_MINUTES,
    SERVED_CHARACTERS,
    SERVED_SECONDS,
    TOKEN_VARIABLE,
)
from textattack_detect._settings import comma_list


def add_audit(audit: Parser) -> None:
    audit.add_argument(
        "model",
        metavar="MODEL",
        help="a hub name, a folder, or FILE.py whose variable `model` is the classifier",
    )
    audit.add_argument(
        "data", metavar="DATA", help="clean text that it was not trained on, best with labels"
    )
    audit.add_argument(
        "--out", default="audit", metavar="DIR", help="for all it writes (default: %(default)s)"
    )
    audit.add_argument(
        "--minutes",
        type=float,
        default=AUDIT_MINUTES,
        metavar="N",
        help="the time to take; more continues an earlier audit (default: %(default)g)",
    )
    audit.add_argument(
        "--fail-under",
        metavar="PERCENT",
        help="end with status 3 if the guarded accuracy under any attack is lower",
    )
    audit.add_argument(
        "--attack",
        type=comma_list,
        default=list(AUDIT_FAMILIES),
        metavar="FAMILIES",
        help=f"only some of {', '.join(AUDIT_FAMILIES)}: a comma list",
    )
    add_head(audit)
    add_detectors(audit)
    add_text_columns(audit)
    audit.add_argument("--label-column", metavar="NAME", help="the label's column, or none")
    audit.add_argument(
        "--label-map", metavar="FROM:TO,...", help="the data's labels as the model's classes"
    )
    audit.add_argument("--seed", type=int, default=0, help="fixes the splits, guard and attacks")


def add_serve(serve: Parser) -> None:
    add_monitor(serve)
    serve.add_argument(
        "--port", type=int, default=8000, metavar="N", help="0 takes a free one (default: 8000)"
    )
    serve.add_argument(
        "--host", default="127.0.0.1", help="any but loopback needs a token (default: %(default)s)"
    )
    serve.add_argument(
        "--token-file",
        metavar="FILE",
        help=f"holds the token that callers must send (default: the variable {TOKEN_VARIABLE})",
    )
    serve.add_argument(
        "--details",
        action="store_true",
        help="also give scores, p-values and suspect words, which help an attacker",
    )
    serve.add_argument(
        "--max-characters",
        type=int,
        default=SERVED_CHARACTERS,
        metavar="N",
        help="the longest text to take (default: %(default)s)",
    )
    serve.add_argument(
        "--timeout",
        type=float,
        default=SERVED_SECONDS,
        metavar="SECONDS",
        help="the longest that a request may wait for its answer (default: %(default)g)",
    )
    serve.add_argument(
        "--threads", type=int, metavar="N", help="for the models (default: one for each core)"
    )


def add_recalibrate(recalibrate: Parser) -> None:
    add_monitor(recalibrate)
    recalibrate.add_argument(
        "file", nargs="?", metavar="FILE", help="some hundred recent clean texts"
    )
    recalibrate.add_argument(
        "--undo", action="store_true", help="go back to the threshold before the last recalibration"
    )
    recalibrate.add_argument(
        "--force", action="store_true", help="take a sample even if it seems to ruin the guard"
    )
    recalibrate.add_argument(
        "--fpr", type=float, help="the share that may be flagged (default: as it was)"
    )
    recalibrate.add_argument("--out", metavar="DIR", help="save here, and leave MONITOR as it is")
    add_text_columns(recalibrate)
