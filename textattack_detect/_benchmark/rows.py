"""Labelled texts, read from where a suite says that they are."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from textattack_detect._benchmark.resources import exists
from textattack_detect._benchmark.suite import Source
from textattack_detect._errors import DetectError, first_line
from textattack_detect._io.data import Examples, read_examples
from textattack_detect._io.lines import DataFile
from textattack_detect._io.storage import expanded
from textattack_detect._text import Text, as_text


class Row(NamedTuple):
    text: Text
    label: int


@dataclass(frozen=True)
class Folders:
    suite: Path
    data: Path | None
    work: Path
    results: Path

    def data_file(self, name: str) -> Path:
        return (self.data or self.suite) / expanded(name)

    def resource(self, name: str) -> str:
        """A file or folder beside the suite or in the data folder; otherwise the name as it is."""
        given = expanded(name) if name.startswith("~/") else name
        paths = (folder / given for folder in (self.suite, self.data) if folder and name)
        return str(next((path.resolve() for path in paths if exists(path)), name))


def _from_hub(source: Source, folders: Folders) -> bool:
    return bool(source.hub) and not (source.file and folders.data)


def source_name(source: Source, folders: Folders) -> str:
    if _from_hub(source, folders):
        return ":".join(filter(None, [source.hub, source.subset, source.split]))
    path = Path(source.file or "")
    return path.name if path.is_absolute() else path.as_posix()


@functools.lru_cache(maxsize=3)
def read_source(source: Source, folders: Folders) -> Examples:
    if not _from_hub(source, folders):
        path, columns = folders.data_file(source.file or ""), source.text_columns or None
        file = DataFile(path, source.encoding, source.sheet)
        return read_examples(file, text_columns=columns, label_column=source.label_column)
    import datasets  # Slow to import, and files do not need it.

    try:
        rows = datasets.load_dataset(source.hub, source.subset, split=source.split)
    except Exception as error:  # The datasets library has no common base for its errors.
        advice = f"--data FOLDER reads FOLDER/{source.file}" if source.file else "Give a `file`"
        raise DetectError(
            f"cannot load the data set {source_name(source, folders)} ({first_line(error)}). "
            f"{advice} in its place."
        ) from error
    label = source.label_column or "label"
    others = tuple(name for name in rows.column_names if name != label)
    names = source.text_columns or (others if len(others) == 1 else ("text",))
    for name in {*names, *filter(None, [source.label_column])} - set(rows.column_names):
        raise DetectError(
            f"{source_name(source, folders)} has no column {name!r}. Set text_columns and "
            f"label_column from: {', '.join(rows.column_names)}."
        )
    cells = zip(*(rows[name] for name in names), strict=True)
    texts = [as_text([part or "" for part in parts]) for parts in cells]
    return Examples(
        texts, list(map(str, rows[label])) if label in rows.column_names else None, names
    )
