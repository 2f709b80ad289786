"""What the service counts, for Prometheus. No figure holds a text."""

import functools
from collections.abc import Sequence

import prometheus_client as prometheus

from textattack_detect._console import notice
from textattack_detect._memory.memory import Memory
from textattack_detect._monitor.detection import Detection
from textattack_detect._monitor.drift import DriftWatch
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._text import Text

# These are the buckets of the two histograms.
_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300)
_TEXTS = (1, 2, 4, 8, 16, 32, 64)


class Metrics:
    def __init__(self, monitor: Monitor, memory: Memory | None) -> None:
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self.drift = DriftWatch(monitor)
        counter = functools.partial(prometheus.Counter, namespace="guard", registry=registry)
        gauge = functools.partial(prometheus.Gauge, namespace="guard", registry=registry)
        histogram = functools.partial(prometheus.Histogram, namespace="guard", registry=registry)
        self.requests = counter("requests", "Requests to score, by status.", ["status"])
        self.seconds = histogram("request_seconds", "The time to answer one.", buckets=_SECONDS)
        self.waiting = gauge("waiting_texts", "Texts that are not yet answered.")
        self._batches = histogram("batch_texts", "Texts that are scored together.", buckets=_TEXTS)
        self._texts = counter("texts", "Texts that were scored, by verdict.", ["verdict"])
        self._changed = counter("changed_answers", "Texts with another robust prediction.")
        drifting = gauge("drift", "1 while the traffic does not score as calibrated.")
        drifting.set_function(lambda: self.drift.alarm is not None)
        ends = gauge("allowed_flag_rate", "The rates that the calibration allows.", ["end"])
        for end, rate in zip(("low", "high"), self.drift.allowed, strict=True):
            ends.labels(end).set(rate)
        for verdict in ("passed", "flagged", "blocked"):
            self._texts.labels(verdict)
        self.actions = counter("actions", "Texts that were answered, by action.", ["action"])
        for action in ("allow", "review", "block"):
            self.actions.labels(action)
        self.decisions = counter("decisions", "Reviewers' decisions that were taken.")
        if memory is not None:
            gauge("memory_texts", "Texts that are remembered.").set_function(memory.__len__)
            reach = gauge("memory_reach_seconds", "How far back it remembers. A flood lowers it.")
            reach.set_function(lambda: memory.reach_seconds)
            is_up = gauge("memory_up", "0 while the memory's server or file fails.")
            is_up.set_function(lambda: memory.status == "ok")

    def count(self, texts: Sequence[Text], detections: Sequence[Detection]) -> None:
        self._batches.observe(len(texts))
        for found in detections:
            verdict = "blocked" if found.blocked else "flagged" if found.flagged else "passed"
            self._texts.labels(verdict).inc()
            self._changed.inc(found.robust_prediction != found.prediction)
        was_drifting = self.drift.alarm is not None
        if alarm := self.drift.add(texts, detections):
            notice(alarm)
        if (alarm or was_drifting) and self.drift.alarm is None:
            notice("the texts score as calibrated again.")
