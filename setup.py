"""Ship the start-up files that register the plugin, since TextAttack reads no entry points."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

# The lower-case stem sorts after an editable install's own `__editable__*.pth`.
START_FILES = {
    "textattack_detect.pth": "import _textattack_detect_hook; _textattack_detect_hook.arm()\n",
    # Replaces the line above from Python 3.15 (PEP 829).
    "textattack_detect.start": "_textattack_detect_hook:arm\n",
}


class BuildWithStartFiles(build_py):
    def run(self) -> None:
        super().run()
        install = self.get_finalized_command("install")
        folder = Path(install.install_lib if self.editable_mode else self.build_lib)
        folder.mkdir(parents=True, exist_ok=True)
        for name, line in START_FILES.items():
            (folder / name).write_text(line)


setup(cmdclass={"build_py": BuildWithStartFiles})
