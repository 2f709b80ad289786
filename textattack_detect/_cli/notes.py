"""What a command's `--help` says after its options: the methods and limits behind the manual."""

import textwrap

_NOTES = {
    "audit": """
The audit sets 35% of the texts aside, up to 3,000, and takes every figure from those. It fits and
calibrates the guard on the rest, or on fewer if time or queries are short. A fit is never cut
short. The families of attacks share the time that is left, with up to 1,000 queries a text. Only
synonyms, paraphrases and rewrites download models.

The retries are aimed at the model, at the guard, and at the guard with its memory. The other
attacks do not know of the guard, and the memory is sent their original and then the attack. The
worst attack is the one that gets most through, among those with 30 texts or more. With no protected
class, a padded text may really be of another class. So padding then counts neither as the worst
attack nor for --fail-under, and the retries pad only out of sight.

A class with a name such as spam or toxic is taken to be protected, as is an unnamed class 1 with at
most a third of the rows. A model that is no better than chance on the labels stops the audit. An
audit is not continued if the model's weights, script, loaded files or answers have changed.
--fail-under also fails if a family could not be measured.

audit.json has `clean`, and `attacks` by family, each with its `accuracy` and its outcomes
`without_guard`, `with_guard` and `with_memory`. `weakest` names the worst of the `counted`
families, or is null, and `worse_on_few_texts` those that are clearly worse but have under 30 texts.
`next_steps` has the advice, `notes` the assumptions, and `texts_cut` says if only a part of the
data could be used.
""",
    "serve": """
The port opens once every model is loaded. Concurrent requests share batches, a short request does
not wait for a long one, and work ends when its caller has left. /health says busy while a request
has waited for a tenth of --timeout, and gives 503 while a short request or one step of a model has
taken that long. On SIGTERM, open requests get 30 seconds and then a 503.

The memory compares the shorter text of a pair, and the two ends of a text over 50,000 characters.
--memory-texts assumes 50 distinct words in a text. A text that has passed gets the same action when
it is sent again, and someone who mends the typos of a flagged text is not held for that. While a
shared memory's server fails, /health gives status 200 with "status": "degraded" and "memory":
"unreachable". A replica sends up to 10,000 texts that it saw meanwhile once the server is back.

Words that a cleared text shares with a blocked one, such as a footer, no longer hold other texts. A
later decision on a text replaces the earlier one, and the latest 100,000 of each kind count. If
decisions cannot be stored, the request gets status 503.
""",
    "recalibrate": """
The sample needs 100 allowed texts. Near-copies, such as one message with other numbers, count once.
A sample is refused if its threshold would add 20 points of false alarms on the earlier calibration
texts, or lose 20 points of caught attacks, at once or since the fit. That is measured with typos
and word swaps that are made from the sample. If the sample offers too little to attack, it is
refused when it is flagged at over twice the set rate and its threshold lies above nearly all the
present texts.

The monitor keeps its last nine calibrations and that of its fit. A recalibration is not saved over
a fit or calibration that someone else saved meanwhile, nor with --out over another monitor.
""",
    "harden": """
Each round attacks the training texts, and trains on what got through or nearly did. A filter also
gets its hardest honest texts, so that it does not learn to block all that is unusual. The round
that lets fewest attacks through is kept, if it costs at most 0.75 points of accuracy on a
validation part of the data, and 10 points on honest texts that are joined in fives. Reviewed texts
are always kept.

In a CSV file, a cell that a spreadsheet would run gets an apostrophe, so name a .jsonl file for the
exact texts. The report has the accuracies and the `attacks` that get through, `before` and `after`.
For a transformer it also counts the attempts that stay within the model's window.
""",
    "refit": """
It keeps what combined has learned, adjusts that to the new confidences on a fifth of the texts, and
sets the threshold on the rest. The allow-list, the memory and the decisions stay. If you serve
another folder after --out, give serve the earlier --feedback-file.
""",
    "allow": """
A listed word is never rewritten, and combined, fgws and disp do not count it against a text. Case
makes no difference, but a disguised form is not covered. The list holds up to 200,000 entries of
100 characters, and a new fit keeps it.
""",
    "evaluate": """
A row counts as an attack if the log does not call it failed, the victim gets its original right,
and the perturbed text changes the class. Repeated rows and texts that the monitor has seen are left
out, and the output accounts for every row. The protocols yoo-1 and yoo-2 are the scenarios of Yoo
et al. (2022). Under liu, the threshold is tuned in five folds by original text, where Liu et al.
(2022) split by row. AUPR and F1 depend on the class ratio, so compare them within one protocol.

Each of the JSON's `logs` has `left_out`, `notes`, `accuracy`, and the figures under `detectors`. A
monitor with several detectors has its own verdict in the row `together`.
""",
    "leaderboard": """
Means leave out a task whose victim has no layers, if some detector ran on all other tasks and not
there. Intervals of means, and all comparisons, come from 200 Bayesian bootstrap draws by original
text, which every cell and detector shares. Where there are several seeds, their spread is added
with Student's t. Two rows tie if the two-sided p-value for their mean AUROC is 0.05 or more. Cost
is processor time on one thread for 48 clean texts, as the median over tasks. LaTeX needs booktabs.
""",
    "cache": """
Fits of the built-in detectors and translations are kept in TEXTATTACK_DETECT_CACHE, by default
~/.cache/textattack/detect. Past 5 GB, or TEXTATTACK_DETECT_CACHE_GB, the least recently used
entries go.
""",
}


def notes_on(command: str) -> str:
    paragraphs = _NOTES.get(command, "").strip().split("\n\n")
    return "\n\n".join(textwrap.fill(own, 78, break_on_hyphens=False) for own in paragraphs)
