"""Prints sparseflow's speed and accuracy beside its peers', as a Markdown table."""

import time
from pathlib import Path

import numpy as np
import spams
from classification import PARTS
from harness import (
    ROOT,
    Array,
    Bench,
    Nodes,
    Workload,
    coding_nodes,
    learning_nodes,
    photo_patches,
    report,
    run_parts,
)
from peers import fista
from scipy.sparse import csc_matrix
from sklearn.cluster import KMeans
from sources import arrays, pictures, preprocessing
from subspaces import collapse, denoise, order, pairs, solvers, tiny
from threadpoolctl import threadpool_info, threadpool_limits

MOVIE = ROOT / "configs/movie.json"


def compare_inference(
    bench: Bench, name: str, atoms: Array, samples: Array, size: int, lam: float
) -> float:
    """Returns the peer's seconds a sample."""
    ours, peer = bench.solve(atoms, samples, size, lam), fista(atoms, samples, size, lam)
    cells = [f"{side.seconds * 1e6:.1f} µs, {side.accuracy()}" for side in (ours, peer)]
    report(name, cells[0], f"`fistaFlat` {cells[1]}", f"{peer.seconds / ours.seconds:.0f}x")
    return peer.seconds


def inference(bench: Bench, work: Workload) -> None:
    peer = compare_inference(bench, "Inference, C++ API", work.atoms, work.held_out, 2, 1)
    nodes = coding_nodes(bench.save(work.training), bench.save(work.atoms))
    ours = bench.run(nodes).seconds / len(work.training)
    report("Inference, whole command", f"{ours * 1e6:.1f} µs", "as above", f"{peer / ours:.0f}x")
    compare_inference(bench, "Inference, λ 0.3", work.atoms, work.held_out[:512], 2, 0.3)

    small = photo_patches(bench, 8, 32768, "standard")
    nodes = learning_nodes(bench.save(small[2048:]))
    nodes["model"] |= {"atoms": 256, "group_size": 4}
    atoms = bench.run(nodes, 2).array("model/dictionary.npy")
    compare_inference(bench, "Inference, 8 x 8, 256 atoms in fours", atoms, small[:2048], 4, 1)


def struct_train(samples: Array, groups: int, batches: int) -> float:
    """SPAMS's seconds a sample. Its pairs are the leaves of a tree whose root has no weight."""
    children = np.zeros((groups + 1, groups + 1), bool)
    children[1:, 0] = True
    tree = {
        "eta_g": np.array([1e-9] + [1] * groups, np.float32),
        "groups": csc_matrix(children),
        "own_variables": np.array([0, *range(0, 2 * groups, 2)], np.int32),
        "N_own_variables": np.array([0] + [2] * groups, np.int32),
    }
    x = np.asfortranarray(samples[: 256 * batches].T)
    begin = time.perf_counter()
    spams.structTrainDL(
        x, tree=tree, regul="tree-l2", K=2 * groups, lambda1=1, tol=1e-3, batchsize=256,
        iter=batches, numThreads=1, verbose=False,
    )  # fmt: skip
    return (time.perf_counter() - begin) / (256 * batches)


def learning(bench: Bench, work: Workload) -> None:
    run = bench.run(learning_nodes(bench.save(work.training)))
    atoms = run.array("model/dictionary.npy")
    energy = bench.solve(atoms, work.held_out).energy
    ours, peer = run.seconds / len(work.training), struct_train(work.training, 256, 24)
    report(
        "Learning, whole command",
        f"{ours * 1e6:.1f} µs, held-out E {energy:.2f}",
        f"`structTrainDL` {peer * 1e6:.0f} µs",
        f"{peer / ours:.0f}x",
    )


def llc(bench: Bench, _: Workload) -> None:
    patches = photo_patches(bench, 8, 55_000, "unit")
    training, held_out = patches[:50_000], bench.save(patches[50_000:])

    def error(words: Array) -> float:
        nodes: Nodes = {
            "x": {"type": "load_vectors", "path": held_out},
            "words": {"type": "load_dictionary", "path": bench.save(words)},
            "codes": {"type": "llc_encode", "input": "x", "dictionary": "words"},
        }
        return float(bench.run(nodes).summary()["nodes"]["codes"]["error"])

    for words in (256, 1024):
        nodes: Nodes = {
            "x": {"type": "load_vectors", "path": bench.save(training)},
            "codes": {"type": "llc_infer", "input": "x", "dictionary": "model"},
            "model": {"type": "llc_update", "input": "codes", "atoms": words},
        }
        run = bench.run(nodes)
        begin = time.perf_counter()
        centres = KMeans(words, n_init=1, random_state=0).fit(training).cluster_centers_
        seconds = time.perf_counter() - begin
        ours, peer = error(run.array("model/dictionary.npy")), error(centres)
        report(
            f"LLC codebook, {words} words",
            f"error {ours:.3f} in {run.seconds:.1f} s",
            f"`KMeans` error {peer:.3f} in {seconds:.1f} s",
            f"{1 - ours / peer:.0%} lower",
        )


def threads(bench: Bench, _: Workload) -> None:
    one, two = (bench.run_file(MOVIE, count).seconds for count in (1, 2))
    report(
        "`movie.json`, two threads", f"{two:.1f} s", f"one thread {one:.1f} s", f"{one / two:.2f}x"
    )


def memory(bench: Bench, _: Workload) -> None:
    fast_and_slow: Nodes = {
        "movie": {"type": "load_frames", "path": str(ROOT / "examples/data/pan.mp4")},
        "cut": {"type": "sample_patches", "input": "movie"},
        "fast": {"type": "normalize", "input": "cut"},
        "codes": {"type": "subspace_infer", "input": "fast", "dictionary": "slow", "lambda": 2},
        "slow": {"type": "subspace_update", "input": "codes", "atoms": 128},
        "free": {"type": "normalize", "input": "cut", "mode": "unit"},
    }

    def mebibytes(config: Path, repeat: int) -> float:
        return bench.run_with_peak(config, 2, f"movie.repeat={repeat}")[1]

    for name, config in {
        "`movie.json`": MOVIE,
        "one slow branch": bench.config(fast_and_slow),
    }.items():
        short, long = mebibytes(config, 2), mebibytes(config, 20)
        growth = f"{long / short - 1:+.0%}"
        report(
            f"Peak memory, {name}", f"{long:.0f} MiB", f"a tenth as long {short:.0f} MiB", growth
        )


def main() -> None:
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    with threadpool_limits(1):
        run_parts(
            [
                inference,
                learning,
                llc,
                threads,
                memory,
                preprocessing,
                pictures,
                arrays,
                collapse,
                solvers,
                pairs,
                order,
                tiny,
                denoise,
                *PARTS,
            ],
            f"Peers' OpenBLAS kernels: {', '.join(sorted(kernels))}.",
        )


if __name__ == "__main__":
    main()
