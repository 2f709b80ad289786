"""The texts, models and files that a suite names: where they are, and how results name them."""

import functools
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textattack_detect._benchmark.suite import TUNED, Source
from textattack_detect._errors import DetectError, first_line
from textattack_detect._io.datasets import Examples, read_examples
from textattack_detect._io.lines import DataFile
from textattack_detect._io.storage import expanded
from textattack_detect._text import as_text


def each_name(value: Any, change: Callable[[str], Any]) -> Any:
    """Apply `change` to every string of a setting, or of a table of them."""
    if isinstance(value, Mapping):
        return {key: each_name(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [each_name(item, change) for item in value]
    if not isinstance(value, str):
        return value
    parts = [part.strip() for part in value.split(",")]
    changed = list(map(change, parts))
    # Text that names nothing keeps its spacing.
    return value if changed == parts else ",".join(map(str, changed))


def exists(path: Path) -> bool:
    """Tell whether a path exists. A setting may be any text, even one too long for a file name."""
    return os.path.exists(path)  # noqa: PTH110


def public_name(name: str) -> str:
    """Return a name without its folders, as results get published. A tuned model gets its @name."""
    if not Path(name).is_absolute():
        return name
    return re.sub(r"^(.*)-[0-9a-f]{32}$", rf"{TUNED}\1", Path(name).name)


@dataclass(frozen=True)
class Folders:
    """Holds the folders of a run: the suite file's, --data, --work and the suite's results."""

    suite: Path
    data: Path | None
    work: Path
    results: Path

    def data_file(self, name: str) -> Path:
        return (self.data or self.suite) / expanded(name)

    def resource(self, name: str) -> str:
        """Return the path of a name beside the suite or in the data folder, or else the name."""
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
