"""What the benchmarks share: running pipelines, the workload, and independent accuracy measures."""

import json
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[2]
Array = NDArray[Any]
Nodes = dict[str, dict[str, Any]]

TRAINING_PATCHES = 102_400
HELD_OUT_PATCHES = 2048


@dataclass
class Run:
    out: Path
    seconds: float
    peak_mib: float

    def summary(self) -> Any:
        return json.loads((self.out / "summary.json").read_text())

    def array(self, name: str) -> Array:
        result: Array = np.load(self.out / name)
        return result


@dataclass
class Bench:
    """A build to measure, and a scratch folder."""

    build: Path
    scratch: Path

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def save(self, array: Array) -> str:
        path = self.folder() / "array.npy"
        np.save(path, array)
        return str(path)

    def run_file(self, config: Path, threads: int, *settings: str) -> Run:
        """Times the whole command, start-up included."""
        out, peak = self.folder(), self.folder() / "peak"
        command = [self.build / "sparseflow", "run", config, "--out", out, f"--threads={threads}"]
        # A child of this large process would start its peak at our size; a child of `time` won't.
        watched = ["time", "-f", "%M", "-o", peak, *command, *(f"--set={s}" for s in settings)]
        begin = time.perf_counter()
        done = subprocess.run(list(map(str, watched)), capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - begin
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        return Run(out, seconds, int(peak.read_text()) / 1024)

    def run(self, nodes: Nodes, threads: int = 1) -> Run:
        config = self.folder() / "config.json"
        config.write_text(json.dumps({"nodes": nodes}))
        return self.run_file(config, threads)

    def solve(self, atoms: Array, samples: Array, size: int, lam: float) -> tuple[float, Array]:
        """Seconds a sample through the C++ API (the best of three runs), and the codes."""
        codes = self.folder() / "codes.npy"
        files = [self.save(atoms), self.save(samples)]
        command = [str(self.build / "tests/time_solver"), *files, str(size), str(lam), str(codes)]
        seconds = min(float(subprocess.check_output(command)) for _ in range(3))
        return seconds / len(samples), np.load(codes)


def learning_nodes(samples: str, **infer: Any) -> Nodes:
    return {
        "x": {"type": "load_vectors", "path": samples},
        "codes": {"type": "subspace_infer", "input": "x", "dictionary": "model", **infer},
        "model": {"type": "subspace_update", "input": "codes"},
    }


def photo_patches(bench: Bench, size: int, count: int, mode: str) -> Array:
    """Whitened, shuffled and normalised patches of the sample photos."""
    nodes: Nodes = {
        "photos": {"type": "load_frames", "path": str(ROOT / "examples/data/photos")},
        "white": {"type": "whiten", "input": "photos"},
        "cut": {"type": "sample_patches", "input": "white", "size": size, "per_frame": count // 4},
        "mixed": {"type": "shuffle", "input": "cut", "buffer": 2 * count},
        "scaled": {"type": "normalize", "input": "mixed", "mode": mode},
        "kept": {"type": "save", "input": "scaled"},
    }
    return bench.run(nodes, 2).array("kept/data.npy")[:count]


@dataclass
class Workload:
    """Standardised 16 x 16 patches, and 512 atoms in pairs learned from ones like them."""

    name: str
    training: Array
    held_out: Array
    atoms: Array


def workload(bench: Bench) -> Workload:
    if data := os.environ.get("SPARSEFLOW_TEST_DATA"):
        return reference_workload(Path(data))
    patches = photo_patches(bench, 16, TRAINING_PATCHES + HELD_OUT_PATCHES, "standard")
    training, held_out = patches[:TRAINING_PATCHES], patches[TRAINING_PATCHES:]
    atoms = bench.run(learning_nodes(bench.save(training)), 2).array("model/dictionary.npy")
    return Workload("sample photos", training, held_out, atoms)


def reference_workload(data: Path) -> Workload:
    from scipy.io import loadmat

    images = loadmat(data / "data/olshausen/IMAGES_rebuilt.mat")["IMAGES"][4:-4, 4:-4]
    windows = np.lib.stride_tricks.sliding_window_view(images, (16, 16), axis=(0, 1))
    rng = np.random.default_rng(1)
    where = tuple(rng.integers(n, size=TRAINING_PATCHES) for n in windows.shape[:3])
    patches = windows[where].reshape(TRAINING_PATCHES, -1)
    patches = (patches - patches.mean(1, keepdims=True)) / patches.std(1, ddof=1, keepdims=True)
    held_out = np.load(data / "reference/patches_held_out.npy")
    atoms = np.load(data / "reference/dictionary_groups_of_2.npy")
    return Workload("reference", patches.astype(np.float32), held_out, atoms)


def energy_and_gap(
    atoms: Array, samples: Array, codes: Array, size: int, lam: float
) -> tuple[float, float]:
    """The mean energy and worst relative duality gap, in double, for orthonormal groups."""
    a, x, s = (np.asarray(m, np.float64) for m in (atoms, samples, codes))

    def lengths(values: Array) -> Array:
        result: Array = np.linalg.norm(values.reshape(len(values), -1, size), axis=2)
        return result

    residual = x - s @ a
    primal = 0.5 * (residual**2).sum(1) + lam * lengths(s).sum(1)
    theta = residual * (lam / np.maximum(lengths(residual @ a.T).max(1), lam))[:, None]
    dual = (theta * (x - 0.5 * theta)).sum(1)
    return float(primal.mean()), float(((primal - dual) / primal).max())


def report(work: str, ours: str, peer: str = "", result: str = "") -> None:
    print(f"| {work} | {ours} | {peer} | {result} |", flush=True)
