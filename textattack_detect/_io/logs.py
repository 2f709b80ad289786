"""Attack logs as records."""

from textattack_detect._io.lines import FilePath, read_lines
from textattack_detect._io.records import AttackRecord
from textattack_detect._io.tables import parse_json
from textattack_detect._text import as_text


def read_log(path: FilePath) -> list[AttackRecord]:
    """Read an attack log."""
    records = []
    for _, line in read_lines(path):
        item = parse_json(line)
        del item["format"], item["version"]
        texts = {side: as_text(item[side]) for side in ("original", "perturbed")}
        records.append(AttackRecord(**item | texts))
    return records
