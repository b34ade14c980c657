"""The steps from photos to a classifier, each beside its peer, and the accuracy on 15-Scene."""

import ctypes
import os
import subprocess
import time
from functools import cache, partial
from pathlib import Path

import faiss
import numpy as np
from harness import ROOT, Array, Bench, Nodes, Workload, best_seconds, microseconds, public, report
from scipy.io import savemat
from scipy.linalg import solve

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
        "model": {"type": "llc_update", "input": "codes", "replay": 0, **update},
    }


def faiss_kmeans(samples: Array, iterations: int, words: int = WORDS) -> Array:
    faiss.omp_set_num_threads(1)
    trainer = faiss.Kmeans(samples.shape[1], words, niter=iterations, min_points_per_centroid=1)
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


def affine_fit(offsets: Array, penalties: Array) -> Array:
    """(Z Zᵀ + diag p)⁻¹ 1, scaled to sum 1, through the smaller of its two systems."""
    if len(offsets) <= offsets.shape[1]:
        code = solve(
            offsets @ offsets.T + np.diag(penalties),
            np.ones(len(offsets)),
            assume_a="pos",
            check_finite=False,
        )
    else:
        scaled = offsets / np.sqrt(penalties)[:, None]
        system = np.eye(offsets.shape[1]) + scaled.T @ scaled
        code = (
            1
            - offsets
            @ solve(system, offsets.T @ (1 / penalties), assume_a="pos", check_finite=False)
        ) / penalties
    return np.asarray(code / code.sum())


def numpy_steps(start: Array, samples: Array, sigma: float, lam: float) -> None:
    """The same optimisation, one sample at a time."""
    words = start.astype(float)
    for number, x in enumerate(samples, 1):
        offsets = words - x
        distances = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
        support = (
            np.abs(affine_fit(offsets, lam * np.exp((distances - distances.max()) / sigma))) > 0.01
        )
        if support.any():
            code = affine_fit(
                offsets[support], np.full(support.sum(), lam * (distances[support] ** 2).sum())
            )
            words[support] += np.outer(
                code * 2 / np.sqrt(number * code @ code), x - code @ words[support]
            )


def codebook(bench: Bench, _: Workload) -> None:
    samples = descriptors(bench.build, bench.scratch)
    for count, sigma, lam in (
        (256, 1, 0.01),
        (1024, 1, 0.01),
        (4096, 1, 0.01),
        (1024, 1, 1e-4),
        (1024, 0.1, 0.01),
        (1024, 10, 0.01),
    ):
        words = faiss_kmeans(samples[:20_000], 5, count)
        nodes = learning(bench.save(samples[-4096:]), lam, init=bench.save(words))
        nodes["codes"]["sigma"] = sigma
        ours = bench.run(nodes).summary()["seconds"] / 4096
        peers = {
            "NumPy": best_seconds(partial(numpy_steps, words, samples[-100:], sigma, lam), 1) / 100
        }
        if (folder := public("seeds")) and (count, sigma) == (1024, 1):
            peers["the original in Octave"] = octave_seconds(
                bench, folder, words, samples[-30:], lam
            )
        report(
            f"Optimising {count} words, σ {sigma}, λ {lam:g}",
            microseconds(ours),
            ", ".join(f"{name} {microseconds(seconds)}" for name, seconds in peers.items()),
            ", ".join(f"{seconds / ours:.3g}x" for seconds in peers.values()),
        )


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
    for count in (256, 1024, 4096):
        words = faiss_kmeans(samples[:20_000], 5, count)
        nodes: Nodes = {
            "x": {"type": "load_vectors", "path": bench.save(samples), "repeat": 5},
            "words": {"type": "load_dictionary", "path": bench.save(words)},
            "codes": {"type": "llc_encode", "input": "x", "dictionary": "words"},
        }
        summary = bench.run(nodes).summary()
        ours = summary["seconds"] / (5 * len(samples))
        peer = np.inf
        for batches in (50, 250):
            begin = time.perf_counter()
            parts = [numpy_codes(words, batch) for batch in np.array_split(samples, batches)]
            peer = min(peer, (time.perf_counter() - begin) / len(samples))
        neighbors, weights = (np.concatenate(part) for part in zip(*parts, strict=True))
        residuals = samples - np.einsum("nk,nkd->nd", weights, words[neighbors])
        assert np.isclose(
            summary["nodes"]["codes"]["error"], (residuals**2).sum(1).mean(), rtol=1e-3
        )
        out = np.empty((512, count), np.float32)
        product = best_seconds(partial(np.matmul, samples[:512], words.T, out), 20) / 512
        report(
            f"`llc_encode`, {count} words",
            microseconds(ours),
            f"faiss and NumPy {microseconds(peer)}; the distance GEMM {microseconds(product)}",
            f"{peer / ours:.1f}x; {ours / product:.2f} GEMMs",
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
