"""The model hub as its client sees it, with commits and failures, and without a socket."""

import contextlib
import hashlib
import io
from pathlib import Path
from urllib.parse import unquote

import huggingface_hub
import requests
import transformers


class Hub(requests.adapters.BaseAdapter):
    def __init__(self):
        self._commits, self.downloads = {}, []
        self.failures = {}
        """By file name or "*": a status, or the words of a lost connection."""
        self.is_mirror = False
        """A mirror's 404 has no headers that say what is missing."""

    def publish(self, name, folder):
        commit = hashlib.sha1(f"{name} {folder}".encode()).hexdigest()
        self._commits[name, "main"] = self._commits[name, commit] = commit, Path(folder)
        return commit

    def send(self, request, **_):
        name, _, rest = unquote(request.path_url[1:]).partition("/resolve/")
        revision, _, file = rest.partition("/")
        failure = self.failures.get(file, self.failures.get("*"))
        if isinstance(failure, str):
            raise requests.ConnectionError(failure)
        response = requests.Response()
        response.request, response.url, response.raw = request, request.url, io.BytesIO()
        commit, folder = self._commits.get((name, revision), (None, None))
        if failure or folder is None or not (folder / file).is_file():
            response.status_code = failure or 404
            if not (failure or self.is_mirror):
                response.headers["X-Error-Code"] = "EntryNotFound"
                response.headers.update({"X-Repo-Commit": commit} if commit else {})
            return response
        content, response.status_code = (folder / file).read_bytes(), 200
        response.headers["X-Repo-Commit"] = commit
        response.headers["ETag"] = hashlib.sha1(content).hexdigest()
        response.headers["Content-Length"] = str(len(content))
        if request.method == "GET":
            self.downloads.append(file)
            response.raw = io.BytesIO(content)
        return response

    def close(self):
        pass


@contextlib.contextmanager
def serving(monkeypatch, cache):
    hub = Hub()

    def session():
        own = requests.Session()
        for scheme in ("http://", "https://"):
            own.mount(scheme, hub)
        return own

    monkeypatch.setenv("TEXTATTACK_DETECT_CACHE", str(cache / "own"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr(transformers.utils.hub, "TRANSFORMERS_CACHE", str(cache))
    monkeypatch.setattr(transformers.utils.hub, "_is_offline_mode", False)
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda _: None)
    huggingface_hub.configure_http_backend(session)
    try:
        yield hub
    finally:
        huggingface_hub.configure_http_backend()
