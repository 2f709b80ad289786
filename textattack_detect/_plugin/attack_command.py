"""`textattack attack` with one of our options or recipes, on a data set or on typed text."""

import dataclasses
import itertools
import signal
import sys
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import textattack
from textattack.loggers import AttackLogManager
from textattack.shared import AttackedText

from textattack_detect._console import notice
from textattack_detect._defaults import is_url
from textattack_detect._errors import DetectError, Halt
from textattack_detect._evaluate import require_page
from textattack_detect._io.datasets import text_at
from textattack_detect._io.outputs import require_apart, require_writable, require_writable_folder
from textattack_detect._io.storage import expanded, is_device
from textattack_detect._models import queries
from textattack_detect._models.victim import Victim
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._plugin import dataset, loggers, resuming
from textattack_detect._plugin.attachment import locked, running, watch
from textattack_detect._plugin.attack_loop import AttackStep, Failure, can_fork, worker_count
from textattack_detect._plugin.attack_setup import attack_of, attack_spec, victim_of
from textattack_detect._plugin.dataset import AttackData, RowFinder
from textattack_detect._plugin.loggers import DetectLogManager
from textattack_detect._plugin.monitor_setup import MonitorPlan
from textattack_detect._plugin.options import Options
from textattack_detect._reports.verdicts import monitor_lines
from textattack_detect._text import fields
from textattack_detect.recipes._asking import NoAnswer
from textattack_detect.recipes._runner import AttackSpec, honest_filler
from textattack_detect.recipes._stock import require_sentence_encoder
from textattack_detect.recipes._variants import check_confidence
from textattack_detect.recipes._victim import require_class_change


def run_attack(stock: dict[str, Any], options: Options) -> None:
    """Run the command. The cheap checks come first, then the loading, and the fitting last."""
    try:
        arguments = textattack.CommandLineAttackArgs(**stock)
    except AssertionError as error:
        raise DetectError(str(error)) from None
    options = resuming.with_log(stock, options)
    if options.log_to_jsonl is not None:
        options = dataclasses.replace(options, log_to_jsonl=str(expanded(options.log_to_jsonl)))
    _check_combination(arguments, options)
    with locked(_checked_logs(arguments, options)), resuming.noting_command(stock, options):
        _run(arguments, options)


def _run(arguments: Any, options: Options) -> None:
    spec = attack_spec(arguments, options)
    plan = MonitorPlan(options)
    if arguments.interactive and plan.needs_data and not dataset.names_data(arguments):
        raise DetectError(
            "--interactive needs clean text to fit the detectors on. Name a data set, give both "
            "--detector-reference and --detector-calibration, or use a saved --monitor."
        )
    data = AttackData(arguments, options) if plan.needs_data or not arguments.interactive else None

    victim = victim_of(arguments, plan.head)
    chosen = None if data is None else data.for_victim(victim)
    if data is not None:
        # The last rows are the least likely to be attacked or to calibrate.
        allowed = (text_at(data.whole, place) for place in reversed(data.allowed))
        spec = dataclasses.replace(spec, honest=honest_filler(allowed))
    attack = attack_of(arguments, spec, victim)
    if options.detector or options.monitor:
        require_class_change(attack)
    spec.check(attack, evades=options.evade)
    if data is None or arguments.interactive:
        names = victim.classes.names if chosen is None else chosen.label_names
        monitor = plan.for_typed_text(victim, data)
        _introduce(monitor, arguments)
        if data is not None:
            columns = data.whole.input_columns
        else:
            is_pair = monitor is not None and len(fields(monitor.probe)) == 2
            columns = ["premise", "hypothesis"] if is_pair else ["text"]
        attack = spec.finish(attack, monitor if options.evade else None)
        _attack_typed(attack, monitor, columns, names)
        return
    attacker = textattack.Attacker(attack, chosen, arguments)
    _announce(spec, arguments, len(chosen or ()), victim)
    monitor = plan.monitor(victim, attacker, data)
    _introduce(monitor, arguments)
    attacker.attack = spec.finish(attack, monitor if options.evade else None)
    source = {
        "recipe": arguments.attack_recipe or arguments.attack_from_file or arguments.search_method,
        "data": data.description,
    }
    watch(attacker, monitor, options.detector_report, source, plan.clean)
    log = None if options.log_to_jsonl is None else Path(options.log_to_jsonl)
    try:
        with running(attacker, monitor, log, dataclasses.asdict(options)):
            attacker.attack_dataset()
    except KeyboardInterrupt:
        if log is None or is_device(log):
            raise
        means = (
            "`textattack attack-resume`" if arguments.checkpoint_interval else "The same command"
        )
        notice(f"stopped. {means} continues from {options.log_to_jsonl}.")
        raise SystemExit(128 + signal.SIGINT) from None
    except Halt as error:
        if attacker.attack_log_manager.results:
            attacker.attack_log_manager.log_summary()
            attacker.attack_log_manager.flush()
        goes_on = "" if log is None or is_device(log) else f" It then continues from {log}."
        raise Halt(f"{error}{goes_on}") from None


def _announce(spec: AttackSpec, arguments: Any, rows: int, victim: Victim) -> None:
    count = arguments.num_successful_examples or arguments.num_examples
    expected = spec.usual_queries * (rows if count == -1 else min(count, rows))
    queries.announce("The attack", expected, victim.is_remote)


def _introduce(monitor: Monitor | None, arguments: Any) -> None:
    if monitor is not None and not arguments.silent:
        print(*monitor_lines(monitor.describe()), "", sep="\n", file=sys.stderr)


def _check_combination(arguments: Any, options: Options) -> None:
    check_confidence(options.min_confidence)
    if options.evade and not (options.detector or options.monitor):
        raise DetectError("--evade needs a monitor to evade: give --detector or --monitor.")
    if options.evade_answer and not options.evade:
        raise DetectError("--evade-answer needs --evade.")
    if worker_count(arguments) and options.evade and not can_fork():
        raise DetectError("--evade can be used with --parallel only on a CPU under Linux.")
    if options.hub_only and arguments.enable_advance_metrics:
        raise DetectError(
            "--enable-advance-metrics needs the Universal Sentence Encoder, and has no stand-in."
        )
    if arguments.enable_advance_metrics:  # The host would find it missing only after the run.
        require_sentence_encoder()
    if arguments.interactive and (options.log_to_jsonl or options.detector_report):
        raise DetectError("--interactive writes no log and no report. Attack a file to get those.")
    for script in filter(None, [arguments.attack_from_file, arguments.model_from_file]):
        if not (is_url(script) or expanded(script.partition("^")[0]).is_file()):
            raise DetectError(f"no such file: {script}.")


def _checked_logs(arguments: Any, options: Options) -> list[str | None]:
    """Return the files that are written while the attack runs, having checked that they can be."""
    if options.log_to_jsonl is not None:
        require_writable(Path(options.log_to_jsonl), "--log-to-jsonl")
    if options.detector_report is not None:
        require_page(options.detector_report, "--detector-report")
    stock = list(loggers.named_files(arguments))
    for flag, name in stock:
        require_writable_folder(Path(name), flag)
    logs = [*stock, ("--log-to-jsonl", options.log_to_jsonl)]
    inputs = [options.detector_reference, options.detector_calibration, *options.detector_attacks]
    require_apart(logs, [*inputs, arguments.dataset_from_file, options.synonyms])
    return [name for _, name in logs]


def _attack_typed(
    attack: Any, monitor: Monitor | None, columns: Sequence[str], names: Sequence[str] | None
) -> None:
    """Attack what the user types, with the victim's answer as its label. `names` are classes."""
    console = AttackLogManager(None)
    console.enable_stdout()
    manager = DetectLogManager(console, monitor, None, {}, None, RowFinder())
    print(attack, "\n")
    for typed in _typed_texts(columns):
        example = AttackedText(typed, {"label_names": names} if names else {})
        attack.goal_function.initial_attacked_text = example
        try:
            result = AttackStep(attack)(example, attack.goal_function.get_output(example))
        except NoAnswer as error:
            notice(f"{error}.")
            continue
        if isinstance(result, Failure):
            notice(f"the attack ended with {result.record.error}.")
        else:
            manager.log_result(result)


def _typed_texts(columns: Sequence[str]) -> Iterator[OrderedDict[str, str]]:
    parts: OrderedDict[str, str] = OrderedDict()
    for column in itertools.cycle(columns):
        wanted = f"the {column}" if len(columns) > 1 else "a sentence"
        text = ""
        while not text.strip():
            print(f'Enter {wanted} to attack or "q" to quit:', flush=True)
            try:
                text = input()
            except EOFError:
                return
        if text == "q":
            return
        parts[column] = text
        if len(parts) == len(columns):
            yield parts
            parts = OrderedDict()
