"""What the service counts, for Prometheus. No figure holds a text."""

from collections.abc import Sequence

import prometheus_client as prometheus

from textattack_detect._console import notice
from textattack_detect._monitor.detection import Detection
from textattack_detect._monitor.drift import DriftWatch
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._text import Text

_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300)
_TEXTS = (1, 2, 4, 8, 16, 32, 64)


class Metrics:
    def __init__(self, monitor: Monitor) -> None:
        self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self.registry)
        self.drift = DriftWatch(monitor)
        self.requests = self._counter("requests", "Requests to score, by status.", "status")
        self.seconds = self._histogram("request_seconds", "The time to answer one.", _SECONDS)
        self.waiting = self._gauge("waiting_texts", "Texts that are not yet answered.")
        self._batches = self._histogram("batch_texts", "Texts that are scored together.", _TEXTS)
        self._texts = self._counter("texts", "Texts that were scored, by verdict.", "verdict")
        self._changed = self._counter("changed_answers", "Texts with another robust prediction.")
        self._gauge("drift", "1 while the traffic does not score as calibrated.").set_function(
            lambda: self.drift.alarm is not None
        )
        ends = self._gauge("allowed_flag_rate", "The rates that the calibration allows.", "end")
        for end, rate in zip(("low", "high"), self.drift.allowed, strict=True):
            ends.labels(end).set(rate)
        for verdict in ("passed", "flagged", "blocked"):
            self._texts.labels(verdict)

    def count(self, texts: Sequence[Text], detections: Sequence[Detection]) -> None:
        """Count a batch that was scored, and give notice when drift starts or ends."""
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

    def _counter(self, name: str, about: str, *labels: str) -> prometheus.Counter:
        return prometheus.Counter(name, about, labels, "guard", registry=self.registry)

    def _gauge(self, name: str, about: str, *labels: str) -> prometheus.Gauge:
        return prometheus.Gauge(name, about, labels, "guard", registry=self.registry)

    def _histogram(self, name: str, about: str, ends: Sequence[float]) -> prometheus.Histogram:
        return prometheus.Histogram(name, about, (), "guard", registry=self.registry, buckets=ends)
