"""Set up a virtual environment in .venv, then run the example or the tests. Needs only Python.

python dev.py demo
python dev.py test [pytest options]
"""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TESTED_TORCH = "torch==2.13.0"
CPU_BUILDS = "https://download.pytorch.org/whl/cpu"


def python(*arguments: str, quiet: bool = False) -> bool:
    return not subprocess.run([PYTHON, *arguments], cwd=ROOT, capture_output=quiet).returncode


def install_torch() -> None:
    """On Linux the usual build brings gigabytes of CUDA, so without a GPU a CPU build is tried first."""
    if (
        sys.platform != "linux"
        or shutil.which("nvidia-smi")
        or python("-m", "pip", "show", "torch", quiet=True)
    ):
        return
    print("Looking for the CPU build of PyTorch...", flush=True)
    for source in ([], ["--index-url", CPU_BUILDS]):
        if python(
            "-m", "pip", "install", "--no-deps", "--retries", "1", *source, f"{TESTED_TORCH}+cpu", quiet=True
        ):
            return
    print("None was found; pip will install its usual build.", flush=True)


def set_up(target: str) -> None:
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + target.encode()).hexdigest()
    done = ENVIRONMENT / f"installed-{wanted[:16]}"
    if done.exists():
        return
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    install_torch()
    print("Installing impugan into .venv...", flush=True)
    if not python("-m", "pip", "install", "--quiet", "--editable", target):
        sys.exit("The installation failed; pip's message is above.")
    done.touch()


def main(task: str = "", *options: str) -> bool:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("impugan needs Python 3.11 or later.")
    if task == "demo":
        set_up(".")
        return python("-m", "impugan", "example", "-o", "cohort.csv") and python(
            "-m", "impugan", "impute", "cohort.csv", "-o", "filled.csv"
        )
    if task == "test":
        set_up(".[test]")
        return python(
            "-m", "pytest", "--numprocesses", "auto", "--maxprocesses", "4", "--dist", "loadfile", *options
        )
    sys.exit(__doc__)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
