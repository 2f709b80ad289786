"""Time all of a task's detectors in one run, against the same pass of the victim."""

from dataclasses import dataclass
from pathlib import Path

from textattack_detect._benchmark import result_files
from textattack_detect._benchmark.resources import machine
from textattack_detect._benchmark.scoring import ScoringJob
from textattack_detect._io import storage


@dataclass(frozen=True)
class TimingJob:
    """It must run while no other job does."""

    path: Path
    key: str
    scored: list[ScoringJob]

    def __call__(self) -> None:
        times = {}
        for job in self.scored:
            bench, fitted, _ = job.fitted()
            times[job.name] = bench.times(fitted)
        plain = min(own.plain for own in times.values())
        detectors = {
            job.name: {"key": job.key, **times[job.name]._replace(plain=plain).cost()}
            for job in self.scored
        }
        content = {"key": self.key, "machine": machine(), "detectors": detectors}
        storage.write_whole(self.path, result_files.as_json("costs", content))
