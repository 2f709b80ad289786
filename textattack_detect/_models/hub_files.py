"""Single files of a hub model. One that cannot be fetched is not taken for one that is absent."""

import contextlib
from http import HTTPStatus
from pathlib import Path

import huggingface_hub
import transformers
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

from textattack_detect._cache import cache_path
from textattack_detect._errors import first_line
from textattack_detect._io.storage import write_whole


def fetch(name: str, file: str, revision: str) -> Path | None:
    """None if the model is known to have no such file. ConnectionError if that cannot be known."""
    if Path(name).is_dir():
        return path if (path := Path(name, file)).is_file() else None
    # transformers may have a cache of its own, and a file in the hub's is not fetched again.
    cache = None if _in_cache(name, file, revision, None) else _transformers_cache()
    try:
        return Path(huggingface_hub.hf_hub_download(name, file, revision=revision, cache_dir=cache))
    except LocalEntryNotFoundError as error:
        # A mirror may answer with a bare 404, of which the hub's client keeps no note.
        note = cache_path("absent-files", [name, commit_of(name, revision), file])
        cause = error.__cause__ or error
        if getattr(getattr(cause, "response", None), "status_code", None) == HTTPStatus.NOT_FOUND:
            with contextlib.suppress(OSError):
                write_whole(note, "")
        elif not (note.exists() or _known_absent(name, file, revision)):
            raise ConnectionError(
                f"{file} is not in the cache, and the hub cannot be asked for it: "
                f"{first_line(cause)}"
            ) from error
    except EntryNotFoundError:
        pass
    return None


def cached(name: str, file: str, revision: str) -> Path | None:
    """Where transformers has this file."""
    return _in_cache(name, file, revision, _transformers_cache())


def commit_of(name: str, revision: str) -> str | None:
    """The commit that `revision` stood for when the model was last loaded."""
    if Path(name).is_dir():
        return None
    found = (cached(name, file, revision) for file in ("config.json", "tokenizer_config.json"))
    return next((path.parent.name for path in found if path), None)


def _known_absent(name: str, file: str, revision: str) -> bool:
    """By the client's note, or by a whole download, which alone brings `.gitattributes`."""
    noted = huggingface_hub.try_to_load_from_cache(name, file, _transformers_cache(), revision)
    return noted is not None or cached(name, ".gitattributes", revision) is not None


def _in_cache(name: str, file: str, revision: str, cache: str | None) -> Path | None:
    found = huggingface_hub.try_to_load_from_cache(name, file, cache, revision)
    return Path(found) if isinstance(found, str) else None


def _transformers_cache() -> str:
    return str(transformers.utils.hub.TRANSFORMERS_CACHE)
