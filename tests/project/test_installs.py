"""The package in a new environment outside the checkout, with the real victim."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from textattack_detect import read_log
from textattack_detect._defaults import DEMO_VICTIM
from textattack_detect._models.victim import Victim

ROOT = Path(__file__).parents[2]
CONSTRAINTS = ["--constraint", ROOT / "constraints.txt"]
pytestmark = pytest.mark.slow
optional = pytest.mark.skipif("ALL_INSTALLS" not in os.environ, reason="set ALL_INSTALLS to opt in")


def run(*command, cwd, env=None):
    words = list(map(str, command))
    done = subprocess.run(words, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-1000:] + done.stderr[-3000:]
    return done


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    clone = folder / "clone"
    shutil.copytree(
        ROOT, clone, ignore=shutil.ignore_patterns(".*", "*.egg-info", "build", "inputs")
    )
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], [*author, "commit", "--message", "Copy"]):
        run("git", *step, cwd=clone)
    run(sys.executable, "-m", "build", "--outdir", folder, clone, cwd=folder)
    (wheel,) = folder.glob("*.whl")
    # The pip that Python 3.11 brings refuses a git URL without a host.
    return {"wheel": wheel.as_uri(), "git": f"git+file://localhost{clone}"}


class Environment:
    def __init__(self, folder):
        self.folder = folder
        run(sys.executable, "-m", "venv", "env", cwd=folder)
        self("pip", "install", *CONSTRAINTS, "torch")

    def __call__(self, program, *arguments):
        return run(self.folder / "env" / "bin" / program, *arguments, cwd=self.folder)

    def installer(self, name, action, *arguments):
        if name == "pip":
            return self("pip", action, *["--yes"] * (action == "uninstall"), *arguments)
        self("pip", "install", "uv")
        return self("uv", "pip", action, "--python", "env/bin/python", *arguments)

    @property
    def sample(self):
        (file,) = self.folder.glob("env/lib/*/site-packages/textattack_detect/*/reviews.tsv")
        return file

    def served(self, monitor, text):
        command = [self.folder / "env/bin/textattack-detect", "serve", monitor, "--port=0"]
        with subprocess.Popen(
            command, cwd=self.folder, stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                address = server.stdout.readline().rpartition(" at ")[2].partition(". ")[0]
                reply = httpx.post(f"{address}/v1/score", json={"texts": [text]}, trust_env=False)
            finally:
                server.terminate()
        return reply.json()["results"][0]

    def attack_with_mdre(self):
        command = [
            "attack",
            "--model-from-huggingface",
            DEMO_VICTIM,
            "--dataset-from-file",
            self.sample,
        ]
        return self("textattack", *command, "--recipe=deepwordbug", "--detector=mdre", "-n6").stdout


@pytest.fixture
def environment(tmp_path):
    yield Environment(tmp_path)
    shutil.rmtree(tmp_path / "env")  # Gigabytes, which pytest would keep.


@pytest.mark.parametrize(
    ("installer", "source", "versions"),
    [
        pytest.param("pip", "wheel", CONSTRAINTS, id="pip-wheel"),
        pytest.param("pip", "git", [], id="pip-git", marks=optional),
        pytest.param("uv", "wheel", [], id="uv-wheel", marks=optional),
        pytest.param("uv", "git", [], id="uv-git", marks=optional),
    ],
)
def test_install_use_and_uninstall(environment, sources, tmp_path, installer, source, versions):
    environment.installer(
        installer, "install", *versions, f"textattack-detect[serve] @ {sources[source]}"
    )
    environment("pip", "check")

    printed = environment("textattack-detect", "demo", "-n6", "--log-to-jsonl=out.jsonl").stdout
    assert str(tmp_path / "env") in printed.splitlines()[0]
    assert "attacks caught, and" in (tmp_path / "demo-report.html").read_text(encoding="utf-8")
    successes = [r for r in read_log(tmp_path / "out.jsonl") if r.outcome == "successful"]
    assert len(successes) >= 2
    assert printed.index("Detector: combined") < printed.index("Baseline: softmax")
    assert sum(r.detections["perturbed"]["flagged"] for r in successes) >= 0.75 * len(successes)
    predictions = (
        Victim.of(DEMO_VICTIM).probabilities([r.perturbed for r in successes]).argmax(axis=1)
    )
    assert predictions.tolist() == [1 - record.label for record in successes]
    assert "Detector: mdre" in environment.attack_with_mdre()

    quick = ["--detector=softmax", "--attack=disguises", "--minutes=2"]
    environment("textattack-detect", "audit", DEMO_VICTIM, environment.sample, *quick)
    assert "With the guard" in (tmp_path / "audit/index.html").read_text(encoding="utf-8")
    assert environment.served("audit/guard", "A fine film.")["prediction"] == 1
    assert list(environment.sample.parent.glob("results/cpu/sst2/*/detectors/softmax.npz"))

    environment.installer(installer, "uninstall", "textattack-detect")
    assert not list(tmp_path.glob("env/lib/*/site-packages/*textattack_detect*"))
    assert environment("python", "-c", "pass").stderr == ""
    # Stock TextAttack cannot start without NLTK's stop words, which this machine may lack.
    words = tmp_path / "env/nltk_data/corpora/stopwords/english"
    words.parent.mkdir(parents=True)
    words.write_text("the\n")
    options = environment("textattack", "attack", "--help").stdout
    assert "--recipe" in options
    assert "--detector" not in options


@optional
def test_the_tensorflow_hub_extra_works_beside_the_rest(environment, sources):
    environment("pip", "install", f"textattack-detect[tensorflow-hub] @ {sources['wheel']}")
    environment("pip", "check")
    environment("python", "-c", "import textattack, tensorflow_hub; tensorflow_hub.load")
    assert "Detector: mdre" in environment.attack_with_mdre()
