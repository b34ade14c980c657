"""The steps from photos to a classifier, each beside its peer, and the accuracy on 15-Scene."""

import ctypes
import os
import subprocess
import time
from functools import cache
from pathlib import Path

import faiss
import numpy as np
from harness import ROOT, Array, Bench, Nodes, Workload, public, report
from scipy.io import savemat

WORDS = 1024
DESCRIPTORS = 100_000
PHOTOS = ROOT / "examples/data/photos"


@cache
def descriptors(build: Path, scratch: Path) -> Array:
    """An even sample of the dense SIFT of 15-Scene, or else of the sample photos."""
    scenes = public("data/scene15")
    nodes: Nodes = {
        "images": {"type": "load_frames", "path": str(scenes or PHOTOS)},
        "sift": {"type": "dense_sift", "input": "images", "stride": 8 if scenes else 3},
        "sample": {"type": "reservoir", "input": "sift", "count": DESCRIPTORS},
        "kept": {"type": "save", "input": "sample"},
    }
    return Bench(build, scratch).run(nodes, 2).array("kept/data.npy")


def learning(path: str, lam: float, **update: object) -> Nodes:
    return {
        "x": {"type": "load_vectors", "path": path},
        "codes": {"type": "llc_infer", "input": "x", "dictionary": "model", "lambda": lam},
        "model": {"type": "llc_update", "input": "codes", **update},
    }


def faiss_kmeans(samples: Array, iterations: int) -> Array:
    faiss.omp_set_num_threads(1)
    trainer = faiss.Kmeans(samples.shape[1], WORDS, niter=iterations, min_points_per_centroid=1)
    trainer.train(samples)
    return np.asarray(trainer.centroids)


def octave_seconds(bench: Bench, folder: Path, words: Array, samples: Array, lam: float) -> float:
    """The original routine's seconds a sample."""
    inputs = bench.folder() / "inputs.mat"
    savemat(inputs, {"B": words.astype(float), "X": samples.astype(float)})
    script = f"""load("{inputs}"); assert(strncmp(version("-blas"), "OpenBLAS", 8));
        tic; CalculateDictionaryLLC(B, X, 1, {lam}); disp(toc)"""
    done = subprocess.run(
        ["octave-cli", "--quiet", "--no-history", "--path", str(folder), "--eval", script],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
        capture_output=True, text=True, check=True,
    )  # fmt: skip
    return float(done.stdout) / len(samples)


def codebook(bench: Bench, _: Workload) -> None:
    samples = descriptors(bench.build, bench.scratch)
    words = faiss_kmeans(samples[:40_000], 10)
    for lam in (0.01, 0.004, 1e-4):
        nodes = learning(bench.save(samples[:20_000]), lam, init=bench.save(words))
        ours = bench.run(nodes).seconds / 20_000
        cells = [f"Codebook optimisation, λ {lam:g}", f"{ours * 1e6:.0f} µs"]
        if folder := public("seeds"):
            peer = octave_seconds(bench, folder, words, samples[:60], lam)
            cells += [f"the original in Octave {peer * 1e3:.1f} ms", f"{peer / ours:.0f}x"]
        report(*cells)


def numpy_codes(words: Array, samples: Array) -> tuple[Array, Array]:
    """Five neighbours from faiss's exact search, and their weights from one batched solve."""
    neighbors = faiss.knn(samples, words, 5)[1]
    offsets = words[neighbors]
    offsets -= samples[:, None]
    systems = offsets @ offsets.swapaxes(1, 2)
    diagonals = np.einsum("nii->ni", systems)
    diagonals += 1e-4 * diagonals.sum(1, keepdims=True) + 1e-30
    weights = np.linalg.solve(systems, np.ones(5, np.float32))
    return neighbors, weights / weights.sum(1, keepdims=True)


def encoding(bench: Bench, _: Workload) -> None:
    samples = descriptors(bench.build, bench.scratch)
    words = faiss_kmeans(samples[:40_000], 10)
    passes = 10
    nodes: Nodes = {
        "x": {"type": "load_vectors", "path": bench.save(samples), "repeat": passes},
        "words": {"type": "load_dictionary", "path": bench.save(words)},
        "codes": {"type": "llc_encode", "input": "x", "dictionary": "words"},
    }
    run = bench.run(nodes)
    ours = run.seconds / (passes * len(samples))
    peer = np.inf
    for batches in (10, 50, 250):
        begin = time.perf_counter()
        parts = [numpy_codes(words, batch) for batch in np.array_split(samples, batches)]
        peer = min(peer, (time.perf_counter() - begin) / len(samples))
    neighbors, weights = (np.concatenate(part) for part in zip(*parts, strict=True))
    residuals = samples - np.einsum("nk,nkd->nd", weights, words[neighbors])
    report(
        "`llc_encode`, whole command",
        f"{ours * 1e6:.2f} µs, error {run.summary()['nodes']['codes']['error']:.5f}",
        f"faiss and NumPy {peer * 1e6:.2f} µs, error {(residuals**2).sum(1).mean():.5f}",
        f"{peer / ours:.1f}x",
    )


def kmeans(bench: Bench, _: Workload) -> None:
    samples = descriptors(bench.build, bench.scratch)

    def error(words: Array) -> float:
        return float(faiss.knn(samples, words, 1)[0].mean())

    # The learner's own time is that of k-means, since it takes no step. The codes go unused,
    # and a large λ makes them quick.
    run = bench.run(learning(bench.save(samples), 100, init_samples=len(samples), samples=0), 1)
    ours = run.summary()["nodes"]["model"]["busy_seconds"]
    begin = time.perf_counter()
    centres = faiss_kmeans(samples, 20)
    peer = time.perf_counter() - begin
    report(
        f"k-means, {len(samples):,} descriptors",
        f"{ours:.1f} s, error {error(run.array('model/dictionary.npy')):.4f}",
        f"faiss {peer:.1f} s, error {error(centres):.4f}",
        f"{peer / ours:.1f}x",
    )


def vlfeat_seconds(pictures: Array, flat: bool) -> float:
    """VLFeat's seconds a descriptor, on the same grid."""
    vl = ctypes.CDLL("libvl.so.1")
    vl.vl_dsift_new_basic.restype = ctypes.c_void_p
    _, height, width = pictures.shape
    state = ctypes.c_void_p(vl.vl_dsift_new_basic(width, height, 8, 4))
    # Its accessors are inline functions, so they are not in the library.
    fields = ctypes.cast(state, ctypes.POINTER(DsiftHead)).contents
    fields.flat_window = flat
    begin = time.perf_counter()
    for picture in pictures:
        vl.vl_dsift_process(state, ctypes.c_void_p(picture.ctypes.data))
    seconds = (time.perf_counter() - begin) / (len(pictures) * int(fields.descriptors))
    vl.vl_dsift_delete(state)
    return seconds


class DsiftHead(ctypes.Structure):
    """The start of VlDsiftFilter."""

    _fields_ = [
        ("geometry", ctypes.c_int * 13),
        ("flat_window", ctypes.c_int),
        ("window_size", ctypes.c_double),
        ("descriptors", ctypes.c_int),
    ]


def sift(bench: Bench, _: Workload) -> None:
    nodes: Nodes = {
        "photos": {"type": "load_frames", "path": str(PHOTOS), "repeat": 20},
        "small": {"type": "resize", "input": "photos", "width": 256, "height": 256},
        "kept": {"type": "save", "input": "small"},
    }
    pictures = bench.run(nodes).array("kept/data.npy")
    nodes = {
        "pictures": {"type": "load_frames", "path": bench.save(pictures), "repeat": 30},
        "sift": {"type": "dense_sift", "input": "pictures"},
    }
    run = bench.run(nodes)
    ours = run.seconds / run.summary()["nodes"]["sift"]["items"]
    usual, flat = (vlfeat_seconds(pictures, flat) for flat in (False, True))
    report(
        "`dense_sift`, whole command",
        f"{ours * 1e6:.2f} µs",
        f"VLFeat {usual * 1e6:.2f} µs, or {flat * 1e6:.2f} µs with its flat window",
        f"{usual / ours:.1f}x, {flat / ours:.1f}x",
    )


def scenes(bench: Bench, _: Workload) -> None:
    if (folder := public("data/scene15")) is None:
        return
    for name, *settings in [
        ("classify.json",),
        ("classify.json", "codebook.samples=0"),
        ("classify_best.json",),
    ]:
        run, peak = bench.run_with_peak(
            ROOT / "configs" / name, 2, f"images.path={folder}", *settings
        )
        scores = run.summary()["nodes"]["classifier"]
        report(
            f"15-Scene, `{' '.join([name, *settings])}`, two threads",
            f"{run.seconds:.0f} s, {peak:.0f} MiB",
            result=f"{scores['accuracy']:.2%} ± {scores['accuracy_deviation']:.2%}",
        )


PARTS = [codebook, encoding, kmeans, sift, scenes]
