"""Models that write text, run in CTranslate2's 8-bit form. Each is converted once, and cached."""

import contextlib
import ctypes
import os
import shutil
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import ctranslate2
import torch
import transformers

from textattack_detect._cache import cache_path, make_room, note_use
from textattack_detect._io import storage
from textattack_detect._models import hub

PRECISION = "int8_float32"
# Embedding tables are often padded to a round size.
_SPARE_EMBEDDINGS = 512
# A forked worker inherits an engine without its threads, and would wait for them if it freed it.
_inherited: list[Any] = []


class Converted:
    """Its `engine` is a Translator for a sequence-to-sequence model, and else a Generator."""

    def __init__(self, name: str, flag: str, *, may_be_causal: bool = False) -> None:
        self._name, self._flag = name, flag
        config = hub.load_config(name, flag)
        self.is_causal = may_be_causal and not config.is_encoder_decoder
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")
            self.tokenizer = hub.load_tokenizer(name, flag)
        self.window = min(
            self.tokenizer.model_max_length, getattr(config, "max_position_embeddings", 512)
        )
        # A model can be retrained under its name, so the key holds its commit and file stamps.
        self._commit = getattr(config, "_commit_hash", None)
        version = [self._commit, storage.file_stamps([name])]
        self._folder = cache_path("translators", [name, version, ctranslate2.__version__])
        self._loaded: tuple[int, Any] | None = os.getpid(), self._load()

    @property
    def fingerprint(self) -> str:
        return self._folder.name

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loaded": None}

    @property
    def engine(self) -> Any:
        if self._loaded is None or self._loaded[0] != os.getpid():
            _inherited.append(self._loaded)
            self._loaded = os.getpid(), self._load()
        return self._loaded[1]

    def decoded(self, tokens: list[str]) -> str:
        ids = self.tokenizer.convert_tokens_to_ids(tokens)
        return str(self.tokenizer.decode(ids, skip_special_tokens=True))

    def _load(self) -> Any:
        with contextlib.suppress(RuntimeError):  # Not converted yet, or damaged.
            note_use(self._folder)
            return self._engine_of(self._folder)
        with hub.loading(self._name, self._flag), tempfile.TemporaryDirectory() as scratch:
            self._convert(scratch)
            # A cache that cannot be written costs only time.
            with contextlib.suppress(OSError), storage.replacing_folder(self._folder) as draft:
                shutil.copytree(scratch, draft, dirs_exist_ok=True)
            make_room(keep=self._folder)
            return self._engine_of(Path(scratch))

    def _convert(self, folder: str) -> None:
        pins = {self._name: self._commit} if self._commit else {}
        kind = "AutoModelForCausalLM" if self.is_causal else "AutoModelForSeq2SeqLM"
        # A chat model is large, and would take twice the memory in single precision.
        precision = {"dtype": "auto"} if self.is_causal else {}
        with torch.random.fork_rng(devices=[]), hub.pinned(pins):
            model, report = getattr(transformers, kind).from_pretrained(
                **hub.address(self._name), output_loading_info=True, **precision
            )
        for kind in ("missing", "unexpected"):
            if keys := report[f"{kind}_keys"]:
                fault = f"does not match its config (weight {min(keys)} is {kind})"
                raise hub.unfit(self._name, fault, self._flag)
        tokens, rows = len(self.tokenizer), model.get_input_embeddings().num_embeddings
        if not 0 <= rows - tokens <= _SPARE_EMBEDDINGS:
            fault = f"has {tokens:,} tokens in its vocabulary but {rows:,} in its weights"
            raise hub.unfit(self._name, fault, self._flag)
        converter = ctranslate2.converters.TransformersConverter(model.name_or_path)
        converter.load_model = lambda *_, **__: model
        converter.load_tokenizer = lambda *_, **__: self.tokenizer
        converter.convert(folder, quantization=PRECISION, force=True)

    def _engine_of(self, folder: Path) -> Any:
        kind = device()
        index = (hub.device().index or torch.cuda.current_device()) if kind == "cuda" else 0
        return (ctranslate2.Generator if self.is_causal else ctranslate2.Translator)(
            str(folder), device=kind, device_index=index, intra_threads=torch.get_num_threads()
        )


def device() -> str:
    """Return "cuda" if CTranslate2 can use the GPU, and otherwise "cpu".

    It brings no cuBLAS of its own, and cannot use that of a torch for CUDA 13.
    """
    if hub.device().type != "cuda":
        return "cpu"
    try:
        ctypes.CDLL("cublas64_12.dll" if sys.platform == "win32" else "libcublas.so.12")
    except OSError:
        return "cpu"
    return "cuda" if ctranslate2.get_cuda_device_count() else "cpu"
