"""Runs every block of code on one page of the manual. Usage: run_page.py BUILD_FOLDER PAGE

The blocks run in order, in a folder with small stand-ins for the reader's own files. A `json` block
is saved under the name in its first line's comment, and checked. Blocks marked `sh setup` change
the system, so `clean_system` runs those; blocks marked `sh gpu` run only where there is one.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import scipy.io

ROOT = Path(__file__).resolve().parents[2]
SAMPLES = ROOT / "examples/data"


def furnish(build: Path) -> None:
    links = {
        "build": build,
        "configs": ROOT / "configs",
        "examples": ROOT / "examples",
        "my_film.mp4": SAMPLES / "pan.mp4",
        "other_film.mp4": SAMPLES / "drift.mp4",
        "noisy.png": SAMPLES / "noisy.png",
        "photos": SAMPLES / "photos",
        "new_photos": SAMPLES / "unlabelled",
        "one_folder_a_class": SAMPLES / "labelled",
    }
    for name, target in links.items():
        Path(name).symlink_to(target)
    random = np.random.default_rng(1)
    scipy.io.savemat("IMAGES.mat", {"IMAGES": random.normal(size=(32, 32, 1))})
    scipy.io.savemat("X.mat", {"X": random.normal(size=(64, 2000))})
    random.integers(0, 65536, (2, 480, 640)).astype(">u2").tofile("camera.raw")


def run_block(kind: str, code: str) -> None:
    if kind == "json":
        name = re.match(r"// (\S+\.json)", code)
        assert name, "a config's first line must be a comment with its name"
        Path(name[1]).write_text(code)
        kind, code = "sh", f"sparseflow check {name[1]}"
    if kind in ("text", "sh setup") or (kind == "sh gpu" and not shutil.which("nvidia-smi")):
        return
    if kind == "sh slurm":  # mpirun stands in for srun, on a short stream.
        code = re.sub(r"srun( --\S+)* (.*)", r"mpirun -n 2 \2 --set movie.total=20", code)
    program = {
        "sh": ["bash", "-exo", "pipefail", "-c"],
        "python": [sys.executable, "-c"],
        "matlab": ["octave-cli", "--eval"],
    }[kind.split()[0]]
    subprocess.run([*program, code], check=True)


def check_links(page: Path) -> None:
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), f"{target} is missing"
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in anchors, f"{target} has no heading {anchor}"


def main() -> None:
    build, page = Path(sys.argv[1]).resolve(), ROOT / sys.argv[2]
    check_links(page)
    os.environ["PATH"] = f"{build}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    os.environ |= {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
    }
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        furnish(build)
        for kind, code in re.findall(r"^```(.*)\n((?s:.*?))^```$", page.read_text(), re.MULTILINE):
            run_block(kind, code)


main()
