"""Ship the published results, and the start-up files, since TextAttack reads no entry points."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

RESULTS = Path("benchmarks/results")
# The lower-case stem sorts after an editable install's own `__editable__*.pth`.
START_FILES = {
    "textattack_detect.pth": "import _textattack_detect_hook; _textattack_detect_hook.arm()\n",
    # Replaces the line above from Python 3.15 (PEP 829).
    "textattack_detect.start": "_textattack_detect_hook:arm\n",
}


class BuildWithMoreFiles(build_py):
    def run(self) -> None:
        super().run()
        install = self.get_finalized_command("install")
        folder = Path(install.install_lib if self.editable_mode else self.build_lib)
        folder.mkdir(parents=True, exist_ok=True)
        for name, line in START_FILES.items():
            (folder / name).write_text(line)
        # The server's image is built without them.
        if RESULTS.is_dir() and not self.editable_mode:
            shipped = folder / "textattack_detect" / "_resources" / "results"
            shutil.rmtree(shipped, ignore_errors=True)
            shutil.copytree(RESULTS, shipped, ignore=shutil.ignore_patterns("attacks", ".*"))


setup(cmdclass={"build_py": BuildWithMoreFiles})
