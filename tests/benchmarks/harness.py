"""What the benchmarks share: running pipelines, the workload, and independent accuracy measures."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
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


def public(relative: str) -> Path | None:
    """A path in the optional public test data."""
    root = os.environ.get("SPARSEFLOW_TEST_DATA")
    return Path(root, relative) if root else None


@dataclass
class Run:
    out: Path
    seconds: float

    def summary(self) -> Any:
        return json.loads((self.out / "summary.json").read_text())

    def array(self, name: str) -> Array:
        result: Array = np.load(self.out / name)
        return result


@dataclass
class Solved:
    seconds: float  # For each sample, as is the next.
    solver_seconds: float
    energy: float
    gap: float

    def accuracy(self) -> str:
        return f"E {self.energy:.3f}, gap {self.gap:.2e}"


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

    def run_file(self, config: Path, threads: int, *settings: str, prefix: str = "") -> Run:
        """Times the whole command, start-up included."""
        out = self.folder()
        command = [*prefix.split(), self.build / "sparseflow", "run", config, "--out", out]
        command += [f"--threads={threads}", *(f"--set={setting}" for setting in settings)]
        begin = time.perf_counter()
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - begin
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        return Run(out, seconds)

    def run_with_peak(self, config: Path, threads: int, *settings: str) -> tuple[Run, float]:
        """Also gives the peak memory, in MiB."""
        # A child of this large process would start its peak at our size; a child of `time` won't.
        peak = self.folder() / "peak"
        run = self.run_file(config, threads, *settings, prefix=f"time -f %M -o {peak}")
        return run, int(peak.read_text()) / 1024

    def config(self, nodes: Nodes) -> Path:
        path = self.folder() / "config.json"
        path.write_text(json.dumps({"nodes": nodes}))
        return path

    def run(self, nodes: Nodes, threads: int = 1) -> Run:
        return self.run_file(self.config(nodes), threads)

    def solve(
        self,
        atoms: Array,
        samples: Array,
        size: int = 2,
        lam: float = 1,
        device: str = "cpu",
        energy: str = "E2",
    ) -> Solved:
        """Through the C++ API; the median of five runs, or of as many as start within a second."""
        codes = self.folder() / "codes.npy"
        arguments = [self.save(atoms), self.save(samples), size, lam, codes, device, energy]
        kernels = {"OPENBLAS_CORETYPE": "Haswell"} if device == "avx2" else {}
        output = subprocess.check_output(
            [self.build / "tests/time_solver", *map(str, arguments)], env=os.environ | kernels
        )
        whole, solving = (float(seconds) / len(samples) for seconds in output.split())
        return Solved(whole, solving, *energy_and_gap(atoms, samples, np.load(codes), size, lam))


def learning_nodes(samples: str, **infer: Any) -> Nodes:
    """One pass, with a lambda of 1 unless `infer` has another."""
    infer = {"lambda": 1} | infer
    return {
        "x": {"type": "load_vectors", "path": samples},
        "codes": {"type": "subspace_infer", "input": "x", "dictionary": "model", **infer},
        "model": {"type": "subspace_update", "input": "codes", "replay": 0},
    }


def coding_nodes(samples: str, atoms: str, **infer: Any) -> Nodes:
    model = {"type": "load_dictionary", "path": atoms, "group_size": 2}
    return learning_nodes(samples, **infer) | {"model": model}


def photo_patches(bench: Bench, size: int, count: int, mode: str, color: bool = False) -> Array:
    """Whitened, shuffled and normalised patches of the sample photos."""
    nodes: Nodes = {
        "photos": {
            "type": "load_frames",
            "path": str(ROOT / "examples/data/photos"),
            "color": color,
        },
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


def workload(bench: Bench, count: int = TRAINING_PATCHES) -> Workload:
    if data := public("."):
        return reference_workload(data, count)
    patches = photo_patches(bench, 16, count + HELD_OUT_PATCHES, "standard")
    training, held_out = patches[:count], patches[count:]
    atoms = bench.run(learning_nodes(bench.save(training)), 2).array("model/dictionary.npy")
    return Workload("sample photos", training, held_out, atoms)


def reference_workload(data: Path, count: int) -> Workload:
    from scipy.io import loadmat

    images = loadmat(data / "data/olshausen/IMAGES_rebuilt.mat")["IMAGES"][4:-4, 4:-4]
    windows = np.lib.stride_tricks.sliding_window_view(images, (16, 16), axis=(0, 1))
    rng = np.random.default_rng(1)
    where = tuple(rng.integers(n, size=count) for n in windows.shape[:3])
    patches = windows[where].reshape(count, -1)
    patches = (patches - patches.mean(1, keepdims=True)) / patches.std(1, ddof=1, keepdims=True)
    held_out = np.load(data / "reference/patches_held_out.npy")
    atoms = np.load(data / "reference/dictionary_groups_of_2.npy")
    return Workload("reference", patches.astype(np.float32), held_out, atoms)


def energy_and_gap(
    atoms: Array, samples: Array, codes: Array, size: int, lam: float
) -> tuple[float, float]:
    """The mean energy and worst relative duality gap in double, of E1 or for orthonormal groups."""
    a, x, s = (np.asarray(m, np.float64) for m in (atoms, samples, codes))

    def lengths(values: Array) -> Array:
        result: Array = np.linalg.norm(values.reshape(len(values), -1, size), axis=2)
        return result

    residual = x - s @ a
    primal = 0.5 * (residual**2).sum(1) + lam * lengths(s).sum(1)
    theta = residual * (lam / np.maximum(lengths(residual @ a.T).max(1), lam))[:, None]
    dual = (theta * (x - 0.5 * theta)).sum(1)
    return float(primal.mean()), float(((primal - dual) / primal).max())


def best_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    def once() -> float:
        begin = time.perf_counter()
        work()
        return time.perf_counter() - begin

    return min(once() for _ in range(repeats))


def microseconds(seconds: float) -> str:
    if seconds > 0.999:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e6:.3g} µs" if seconds < 999e-6 else f"{seconds * 1e3:.3g} ms"


def report(work: str, ours: str, peer: str = "", result: str = "") -> None:
    print(f"| {work} | {ours} | {peer} | {result} |", flush=True)


def held_out_energy(
    bench: Bench, atoms: Array, samples: str, size: int = 2, lam: float = 1
) -> float:
    nodes = coding_nodes(samples, bench.save(atoms), **{"lambda": lam})
    nodes["model"]["group_size"] = size
    return float(bench.run(nodes, 2).summary()["nodes"]["codes"]["energy"])


def neighbor_error(bench: Bench, words: Array, samples: str) -> float:
    nodes: Nodes = {
        "x": {"type": "load_vectors", "path": samples},
        "words": {"type": "load_dictionary", "path": bench.save(words)},
        "codes": {"type": "llc_encode", "input": "x", "dictionary": "words"},
    }
    return float(bench.run(nodes).summary()["nodes"]["codes"]["error"])


def run_parts(
    parts: list[Callable[[Bench, Workload], None]], note: str, count: int = TRAINING_PATCHES
) -> None:
    """Prints one Markdown table from the parts that the command line asks for, or from all."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", choices=by_name, action="append")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.build.resolve(), Path(scratch))
        work = workload(bench, count)
        print(subprocess.check_output([bench.build / "sparseflow", "--version"], text=True), end="")
        print(f"{note} Workload: {work.name}.\n")
        report("Work", "sparseflow", "Compared with", "Result")
        report("---", "---", "---", "---")
        for name in arguments.only or by_name:
            by_name[name](bench, work)
