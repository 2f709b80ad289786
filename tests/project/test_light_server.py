"""The install without TextAttack, and the Dockerfile, whose commands run here without Docker."""

import contextlib
import json
import os
import re
import shlex
import shutil
import socket
import string
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx
import pytest
import transformers
from packaging.requirements import Requirement
from test_installs import ROOT, run
from tiny_classifiers import TEXTS, fit_on, save, settings_for

from textattack_detect import Monitor
from textattack_detect._defaults import TOKEN_VARIABLE

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
LEFT_OUT = {"ctranslate2", "datasets", "matplotlib", "nltk", "pandas", "textattack"}
HUB_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
NEW_TEXTS = [*TEXTS[-20:], "An awfl and b0ring film."]
TOKEN = "a-token-of-enough-length"


def instructions():
    text = re.sub(r"(?m)^#.*\n", "", (ROOT / "Dockerfile").read_text()).replace("\\\n", "")
    return [tuple(line.split(" ", 1)) for line in text.splitlines() if line]


def copied(arguments):
    *sources, target = (word for word in arguments.split() if not word.startswith("--chown="))
    return sources, target


def test_the_server_group_is_the_requirements_less_those_of_attacks_and_reports():
    """A new requirement goes into the group `server` too, or else into LEFT_OUT."""
    whole = (
        PROJECT["project"]["dependencies"] + PROJECT["project"]["optional-dependencies"]["serve"]
    )
    expected = {own.name: own.specifier for own in map(Requirement, whole)}
    group = map(Requirement, PROJECT["dependency-groups"]["server"])
    found = {own.name: own.specifier for own in group}
    assert expected.keys() - found.keys() == LEFT_OUT
    assert str(found.pop("transformers")) == str(expected["transformers"]).replace("<5", "<6")
    assert found.items() <= expected.items()


def test_the_builder_is_sent_just_what_is_copied():
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    sources = {name for kind, rest in instructions() if kind == "COPY" for name in copied(rest)[0]}
    assert "*" in lines
    assert {line[1:] for line in lines if line.startswith("!")} == sources


def test_the_image_is_installed_as_the_page_says_and_does_not_run_as_root():
    page = (ROOT / "docs/audit-and-serve.md").read_text()
    for command in ("pip install --group server", "pip install --no-deps ."):
        assert f"\n{command}\n" in page
        assert ("RUN", command) in instructions()
    assert int(dict(instructions())["USER"].partition(":")[0]) > 0


class Image:
    """Carries out the Dockerfile, with a folder for /app. It knows no other instructions."""

    def __init__(self, folder):
        self.folder, self.app, self.workdir = folder, folder / "app", folder
        self.steps = [(kind, rest.replace("/app", str(self.app))) for kind, rest in instructions()]
        # transformers and what it caps are left to pip, which takes the newest.
        pins = (ROOT / "constraints.txt").read_text()
        free = r"(?m)^(transformers|tokenizers|huggingface_hub|hf-xet|click)==.*"
        (folder / "pins.txt").write_text(re.sub(free, "", pins))
        self.variables = os.environ | {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath]),
            "HOME": str(folder / "home"),
            "PIP_CONSTRAINT": str(folder / "pins.txt"),
            # Python then compiles just what is imported, and once. All of torch takes a minute.
            "PIP_COMPILE": "0",
            "PYTHONDONTWRITEBYTECODE": "",
        }
        for name in ("HF_HUB_CACHE", "TA_CACHE_DIR", "PYTHONPATH", TOKEN_VARIABLE):
            self.variables.pop(name, None)

    def build(self, until=None):
        while self.steps and not (until and until in self.steps[0][1]):
            kind, rest = self.steps.pop(0)
            if kind in ("ENV", "ARG"):
                words = shlex.split(string.Template(rest).substitute(self.quoted))
                self.variables |= dict(word.split("=", 1) for word in words)
            elif kind == "WORKDIR":
                self.workdir = Path(rest)
                self.workdir.mkdir(parents=True)
            elif kind == "COPY":
                self.copy(*copied(rest))
            elif kind == "RUN":
                self("sh", "-c", rest)
            elif kind == "HEALTHCHECK":
                self.health_check = ["sh", "-c", rest.partition(" CMD ")[2]]
            elif kind == "ENTRYPOINT":
                self.entry_point = json.loads(rest)
            else:
                assert kind in ("FROM", "USER", "EXPOSE"), kind

    @property
    def quoted(self):
        return {name: shlex.quote(value) for name, value in self.variables.items()}

    def copy(self, sources, target):
        for name in sources:
            source = (self.folder if name == "served" else ROOT) / name
            if source.is_dir():
                caches = shutil.ignore_patterns("__pycache__")
                shutil.copytree(source, self.workdir / target, ignore=caches, dirs_exist_ok=True)
            else:
                shutil.copy(source, self.workdir / target)

    def __call__(self, *command, cwd=None, **variables):
        return run(*command, cwd=cwd or self.workdir, env=self.variables | variables)

    def refusal(self, *command, **variables):
        options = {"cwd": self.workdir, "env": self.variables | variables, "text": True}
        done = subprocess.run(command, capture_output=True, check=False, timeout=120, **options)
        assert done.returncode == 1
        return done.stderr

    def as_user(self, *arguments):
        """Run a command beside the build, with other caches than the image's."""
        own = {name: str(self.folder / name) for name in ("HF_HOME", "TEXTATTACK_DETECT_CACHE")}
        command = ["textattack-detect", *arguments]
        return self(*command, cwd=self.folder, HF_HUB_OFFLINE="0", **own)

    @contextlib.contextmanager
    def serving(self, **variables):
        options = {"cwd": self.workdir, "env": self.variables | variables, "text": True}
        command = [*self.entry_point, "--host", "127.0.0.1"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as service:
            try:
                assert service.stdout.readline().startswith("Serving guard")
                yield
            finally:
                service.terminate()
        assert service.returncode == 0


@pytest.fixture(scope="module")
def image(models, tmp_path_factory):
    """Its own environment fits the monitor, on a victim that is saved in half precision."""
    image = Image(folder := tmp_path_factory.mktemp("image"))
    image.build(until="/served")
    victim = transformers.AutoModelForSequenceClassification.from_pretrained(models.victim)
    tokenizer = transformers.AutoTokenizer.from_pretrained(models.victim)
    save(folder / "served/victim", victim.half(), tokenizer)
    files = {"train": TEXTS[:200], "held-out": TEXTS[200:320], "recent": TEXTS[320:520]}
    for name, texts in (files | {"new": NEW_TEXTS}).items():
        (folder / f"{name}.txt").write_text("\n".join(texts), encoding="utf-8")
    settings = settings_for(models, "combined") | {"mdre.encoders": HUB_ENCODER}
    image.as_user(
        *("fit", "served/guard", "--model=served/victim", "--detector=combined,mdre"),
        *("--reference=train.txt", "--calibration=held-out.txt"),
        *(f"--detector-setting={name}={value}" for name, value in settings.items()),
    )
    image.as_user("recalibrate", "served/guard", "recent.txt", "--force")
    image.build()
    shutil.rmtree(folder / "served")  # The image must do with its own copy.
    yield image
    shutil.rmtree(folder)  # Gigabytes, which pytest would keep.


def verdicts(rows):
    return [(row["flagged"], row["prediction"], row["robust_prediction"]) for row in rows]


def in_the_whole_install(folder):
    return verdicts(map(vars, Monitor.load(folder).score(NEW_TEXTS)))


@pytest.mark.slow
def test_the_image_has_transformers_5_and_nothing_that_was_left_out(image):
    listed = json.loads(image("pip", "list", "--format=json").stdout)
    versions = {package["name"]: package["version"] for package in listed}
    assert versions["transformers"].startswith("5.")
    assert not LEFT_OUT & versions.keys()
    assert image("python", "-c", "pass").stderr == ""


@pytest.mark.slow
def test_the_image_serves_offline_what_the_whole_install_answers(image):
    def files():
        folders = (image.app / name for name in ("models", "cache", "served"))
        found = (path for folder in folders for path in folder.rglob("*"))
        return {path: path.stat().st_mtime for path in found if "__pycache__" not in path.parts}

    assert image.variables["HF_HUB_OFFLINE"] == "1"
    assert list(image.app.glob("models/hub/*MiniLM*/snapshots/*/model.safetensors"))
    assert "needs a token" in image.refusal(*image.entry_point)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    before = files()
    with image.serving(PORT=port, **{TOKEN_VARIABLE: TOKEN}):
        answer = httpx.post(
            f"http://127.0.0.1:{port}/v1/score",
            json={"texts": NEW_TEXTS},
            headers={"Authorization": f"Bearer {TOKEN}"},
            timeout=60,
        )
        image(*image.health_check, PORT=port)
    assert "ConnectionRefusedError" in image.refusal(*image.health_check, PORT=port)
    assert files() == before  # The image's user could not have written to the caches.
    assert verdicts(answer.json()["results"]) == in_the_whole_install(image.workdir / "guard")


@pytest.mark.slow
def test_a_monitor_of_the_whole_install_scores_there(image, models):
    settings = settings_for(models, "combined")
    fit_on(models.victim, TEXTS[:200], settings=settings).save(image.folder / "whole")
    done = image.as_user("score", "whole", "new.txt", "--jsonl")
    rows = map(json.loads, done.stdout.splitlines())
    assert verdicts(rows) == in_the_whole_install(image.folder / "whole")
    assert done.stderr.startswith("Flagged")


@pytest.mark.slow
def test_a_model_of_the_hub_keeps_its_commit(image):
    code = f"""
import transformers
from textattack_detect._models import hub
with hub.pinned(revisions := {{}}):
    model = hub.load_model(transformers.AutoModel, {HUB_ENCODER!r}, "--model")
print(hub.revision_of(model), *revisions.values())
"""
    done = image("python", "-c", code, HF_HOME=str(image.folder / "HF_HOME"))
    (commit,) = image.app.glob("models/hub/*MiniLM*/snapshots/*")
    assert done.stdout.split() == [commit.name] * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "absent"),
    [
        ("demo", "textattack"),
        ("audit victim data.csv", "textattack"),
        ("benchmark smoke", "textattack"),
        ("list recipes", "textattack"),
        ("leaderboard results", "matplotlib"),
    ],
)
def test_other_commands_say_in_one_line_what_to_install(image, command, absent):
    (line,) = image.refusal("textattack-detect", *command.split()).splitlines()
    assert f"needs {absent}, which is not installed. Run `pip install .`" in line
