"""What the plugin's hook adds to each start of Python, in two otherwise empty environments."""

import compileall
import shutil
import statistics
import subprocess
import sysconfig
import tempfile
import time
import venv
from pathlib import Path

import _textattack_detect_hook

STARTS = 300


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        bare, hooked = Path(name, "bare"), Path(name, "hooked")
        for folder in (bare, hooked):
            venv.create(folder, symlinks=True)
        (packages,) = hooked.glob("lib/*/site-packages")
        shutil.copy(Path(sysconfig.get_path("purelib"), "textattack_detect.pth"), packages)
        shutil.copy(_textattack_detect_hook.__file__, packages)
        compileall.compile_dir(packages, quiet=1)  # As an install does.
        armed = "import sys; assert '_textattack_detect_hook' in sys.modules"
        subprocess.run([hooked / "bin/python", "-c", armed], check=True)

        times: dict[Path, list[float]] = {bare: [], hooked: []}
        for _ in range(STARTS):
            for folder, own in times.items():
                start = time.perf_counter()
                subprocess.run([folder / "bin/python", "-c", "pass"], check=True)
                own.append(1000 * (time.perf_counter() - start))
    without, with_hook = map(statistics.median, times.values())
    print(f"median of {STARTS}: {without:.2f} ms without, {with_hook:.2f} ms with the hook")
    print(f"{with_hook - without:.2f} ms more")


if __name__ == "__main__":
    main()
