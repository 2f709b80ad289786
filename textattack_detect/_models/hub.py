"""Load models, tokenizers and their files by hub name or folder, or say how to pick another."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub
import torch
import transformers
from accelerate.utils import align_module_device
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

from textattack_detect._cache import cache_path
from textattack_detect._errors import DetectError, Halt, first_line
from textattack_detect._io.storage import expanded, write_whole
from textattack_detect._models import host_caches

# What TextAttack assumes when a tokenizer states no limit.
_DEFAULT_WINDOW = 512
_UNSTATED_WINDOW = 10**9
_revisions: ContextVar[dict[str, str] | None] = ContextVar("revisions", default=None)
_COMMIT = "_commit_hash"
_POOLING = "1_Pooling/config.json"
_TOKENIZER_SETTINGS = "tokenizer_config.json"
_attempt: ContextVar["_Attempt | None"] = ContextVar("attempt", default=None)
_Loaded = TypeVar("_Loaded")

host_caches.settle()  # Before any worker starts.


class Untrained(DetectError):
    """A checkpoint lacks weights that the wanted kind of model has."""


@dataclasses.dataclass
class _Attempt:
    """One way to read the hub's files for a saved monitor: see `however_fitted`."""

    is_strict: bool = False
    """Whether a file that cannot be fetched is an error. Otherwise it counts as absent."""
    hidden_file: str | None = None
    """A file that counts as absent even if the hub has it."""
    asked_the_hub: bool = False


def device() -> torch.device:
    """Return the device that models run on: TextAttack's TA_DEVICE, or else CUDA if present."""
    return torch.device(os.environ.get("TA_DEVICE", "cuda" if torch.cuda.is_available() else "cpu"))


@contextlib.contextmanager
def pinned(revisions: dict[str, str]) -> Iterator[None]:
    """Load these hub models at these commits, and add the commits of any others that load."""
    earlier = _revisions.set(revisions)
    try:
        yield
    finally:
        _revisions.reset(earlier)


def address(name: str) -> dict[str, Any]:
    """Return the arguments of `from_pretrained` that say what to load."""
    return {
        "pretrained_model_name_or_path": str(expanded(name)) if name.startswith("~") else name,
        "revision": (_revisions.get() or {}).get(name, "main"),
        "trust_remote_code": False,
    }


def pin(name: str, commit: str | None) -> None:
    """Within `pinned`, add the commit that a model was loaded from."""
    if (revisions := _revisions.get()) is not None and commit:
        revisions.setdefault(name, commit)


def fetch(name: str, file: str) -> Path | None:
    """Return a model's file at its pinned commit, or None if it has none. Use within `loading`."""
    place, revision, _ = address(name).values()
    attempt = _attempt.get() or _Attempt(is_strict=True)
    if not Path(place).is_dir():
        attempt.asked_the_hub = True
        if file == attempt.hidden_file:
            return None
    with contextlib.nullcontext() if attempt.is_strict else contextlib.suppress(ConnectionError):
        return _download(place, file, revision)
    return None


def however_fitted(load: Callable[[], _Loaded]) -> _Loaded:
    """Call `load` with each way in which an earlier fit may have read the hub's files.

    Earlier releases fitted without any file that they could not fetch, such as the pooling's.
    `load` must raise unless its scores match the stored ones. The first call that passes counts.
    """
    failures = []
    for attempt in (_Attempt(is_strict=True), _Attempt(), _Attempt(hidden_file=_POOLING)):
        earlier = _attempt.set(attempt)
        try:
            return load()
        except Halt:
            raise
        except DetectError as error:
            failures.append(error)
        finally:
            _attempt.reset(earlier)
        if not attempt.asked_the_hub:
            break
    raise failures[0]


@contextlib.contextmanager
def loading(name: str, flag: str) -> Iterator[None]:
    """Turn any failure to load `name` into one line that names `flag`, the way to pick another."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    except DetectError:
        raise
    except Exception as error:  # The hub client, safetensors and transformers share no base.
        raise DetectError(
            f"cannot load {name!r} ({first_line(error)}). Pick another with {flag}."
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)


def unfit(name: str, reason: str, flag: str) -> DetectError:
    """Return the error for a model that loads, but cannot do what is asked of it."""
    return DetectError(f"{name!r} {reason}. Pick another with {flag}.")


def load_tokenizer(name: str, flag: str) -> Any:
    with loading(name, flag):
        tokenizer = transformers.AutoTokenizer.from_pretrained(**address(name))
        if Path(tokenizer.name_or_path).is_dir():
            return tokenizer
        # transformers goes on without this file if it cannot get it, and may then fold the case.
        revision = address(name)["revision"]
        is_cached = cached(name, _TOKENIZER_SETTINGS, revision)
        if not is_cached and fetch(name, _TOKENIZER_SETTINGS):
            tokenizer = transformers.AutoTokenizer.from_pretrained(**address(name))
        pin(name, commit_of(name, revision))
        return tokenizer


def is_mean_pooled(name: str, flag: str) -> bool:
    """Return whether it is a sentence-transformers checkpoint that averages its tokens."""
    with loading(name, flag):
        path = fetch(name, _POOLING)
        return bool(path and json.loads(path.read_bytes()).get("pooling_mode_mean_tokens"))


def load_model(auto_class: Any, name: str, flag: str, *, complete: bool = True) -> Any:
    """Load in eval mode. With `complete`, refuse a checkpoint that would leave random weights."""
    # Building a model draws from torch's generator, which a running attack may depend on.
    with loading(name, flag), torch.random.fork_rng(devices=[]), _no_bar_for_weights():
        # transformers 5 would keep a checkpoint's half precision, and so give other scores.
        model, report = auto_class.from_pretrained(
            **address(name), dtype=torch.get_default_dtype(), output_loading_info=True
        )
    if revision_of(model) is None:  # transformers 5 does not note the commit.
        place, revision, _ = address(name).values()
        setattr(model.config, _COMMIT, commit_of(place, revision))
    if complete and report["missing_keys"]:
        raise Untrained(
            f"{name!r} has no trained {type(model).__name__} weights "
            f"({sorted(report['missing_keys'])[0]} is missing). Pick another with {flag}."
        )
    pin(name, revision_of(model))
    return model.to(device()).eval()


@contextlib.contextmanager
def _no_bar_for_weights() -> Iterator[None]:
    """Hide the bar that transformers 5 draws for every model. Those of downloads stay."""
    with contextlib.ExitStack() as during:
        if set_hook := getattr(transformers.logging, "set_tqdm_hook", None):
            earlier = set_hook(lambda bar, given, named: bar(*given, **named | {"disable": True}))
            during.callback(set_hook, earlier)
        yield


def load_config(name: str, flag: str) -> Any:
    with loading(name, flag):
        return transformers.AutoConfig.from_pretrained(**address(name))


def revision_of(model: Any) -> str | None:
    """Return the hub commit that a model was loaded from."""
    return getattr(model.config, _COMMIT, None)


def move_to_device(model: torch.nn.Module) -> None:
    """Move the model to `device()`, unless its owner placed it with a `device_map`."""
    if not any(getattr(part, "hf_device_map", None) for part in model.modules()):
        model.to(device())


def weights_of(model: torch.nn.Module) -> Iterator[torch.Tensor]:
    """Yield the weights in the order of their names, also those that are kept on the disk."""
    for name, weights in sorted(model.named_parameters()):
        if not weights.is_meta:
            yield weights
            continue
        owner, _, own_name = name.rpartition(".")
        with align_module_device(module := model.get_submodule(owner), "cpu"):
            yield getattr(module, own_name)


def window(model: Any, tokenizer: Any) -> int:
    """Return the most tokens that the model reads at once."""
    # RoBERTa and its kin count positions from after the padding id.
    padding = getattr(getattr(model.base_model, "embeddings", None), "padding_idx", None)
    return stated_window(model, tokenizer, 0 if padding is None else padding + 1)


def stated_window(model: Any, tokenizer: Any, first_position: int = 0) -> int:
    stated = int(tokenizer.model_max_length)
    limit = _DEFAULT_WINDOW if stated > _UNSTATED_WINDOW else stated
    positions = getattr(model.config, "max_position_embeddings", None) or -1
    return min(limit, positions - first_position) if positions > 0 else limit


def _download(name: str, file: str, revision: str) -> Path | None:
    """Return the path of a model's file, or None if the model is known to have no such file.

    It raises ConnectionError if the hub cannot be asked and the cache does not tell.
    """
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
    """Return the path of this file in transformers' cache, if it is there."""
    return _in_cache(name, file, revision, _transformers_cache())


def commit_of(name: str, revision: str) -> str | None:
    """Return the commit that `revision` stood for when the model was last loaded."""
    if Path(name).is_dir():
        return None
    found = (cached(name, file, revision) for file in ("config.json", _TOKENIZER_SETTINGS))
    return next((path.parent.name for path in found if path), None)


def _known_absent(name: str, file: str, revision: str) -> bool:
    """Return whether the cache shows that the model has no such file.

    Either the hub's client has noted that, or the whole model was downloaded: nothing else brings
    `.gitattributes`.
    """
    noted = huggingface_hub.try_to_load_from_cache(name, file, _transformers_cache(), revision)
    return noted is not None or cached(name, ".gitattributes", revision) is not None


def _in_cache(name: str, file: str, revision: str, cache: str | None) -> Path | None:
    found = huggingface_hub.try_to_load_from_cache(name, file, cache, revision)
    return Path(found) if isinstance(found, str) else None


def _transformers_cache() -> str:
    # From version 5, transformers has no cache of its own.
    shared = huggingface_hub.constants.HF_HUB_CACHE
    return str(getattr(transformers.utils.hub, "TRANSFORMERS_CACHE", shared))
