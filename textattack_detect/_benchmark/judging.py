"""Mark the attacks that keep their text's meaning. The judge sees only the two texts."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from textattack_detect._benchmark import shards
from textattack_detect._benchmark.edits import JUDGE, KEEPS_MEANING
from textattack_detect._benchmark.resources import public_name
from textattack_detect._benchmark.workers import kept
from textattack_detect._io.records import AttackRecord
from textattack_detect._language.meaning import Judge

FLAG = "the suite's `judge`"


@dataclass(frozen=True)
class JudgingJob:
    path: Path
    judge: str
    records: list[AttackRecord]

    def __call__(self) -> None:
        judge = kept((JUDGE, self.judge), lambda: Judge(self.judge, FLAG))

        def judged(record: AttackRecord) -> AttackRecord:
            if not needs_judging(record, self.judge):
                return record
            verdict = judge.keeps_meaning(record.original, record.perturbed)
            marks = {JUDGE: public_name(self.judge), KEEPS_MEANING: verdict}
            return dataclasses.replace(record, run={**record.run, **marks})

        shards.write(self.path, list(map(judged, self.records)))


def needs_judging(record: AttackRecord, judge: str) -> bool:
    return record.outcome == "successful" and record.run.get(JUDGE) != public_name(judge)
