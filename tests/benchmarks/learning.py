"""The time to a dictionary as good as the peers', and what λ and σ do."""

import time
import warnings
from collections.abc import Callable

import numpy as np
import spams
from harness import (
    Array,
    Bench,
    Nodes,
    Workload,
    held_out_energy,
    learning_nodes,
    microseconds,
    photo_patches,
    report,
    workload,
)
from scipy.sparse import csc_matrix
from sklearn.decomposition import MiniBatchDictionaryLearning

ATOMS = 512


def struct_train(samples: Array) -> Array:
    """SPAMS's pairs are the leaves of a tree whose root has no weight."""
    groups = ATOMS // 2
    children = np.zeros((groups + 1, groups + 1), bool)
    children[1:, 0] = True
    tree = {
        "eta_g": np.array([1e-9] + [1] * groups, np.float32),
        "groups": csc_matrix(children),
        "own_variables": np.array([0, *range(0, ATOMS, 2)], np.int32),
        "N_own_variables": np.array([0] + [2] * groups, np.int32),
    }
    atoms = spams.structTrainDL(
        np.asfortranarray(samples.T), tree=tree, regul="tree-l2", K=ATOMS, lambda1=1, tol=1e-3,
        batchsize=256, iter=len(samples) // 256, numThreads=1, verbose=False,
    )  # fmt: skip
    return np.ascontiguousarray(atoms.T)


def train(samples: Array) -> Array:
    atoms = spams.trainDL(
        np.asfortranarray(samples.T), K=ATOMS, lambda1=1, batchsize=256, iter=len(samples) // 256,
        numThreads=1, verbose=False,
    )  # fmt: skip
    return np.ascontiguousarray(atoms.T)


def scikit_train(samples: Array) -> Array:
    learner = MiniBatchDictionaryLearning(
        ATOMS,
        alpha=1,
        max_iter=1,
        batch_size=256,
        fit_algorithm="cd",
        tol=0,
        max_no_improvement=None,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore"):  # Of codes that miss its very small tolerance.
        return np.asarray(learner.fit(samples).components_)


def learning(bench: Bench, work: Workload) -> None:
    """The peer learns from some samples; sparseflow from as few as give its held-out energy."""
    peers: list[tuple[str, Callable[[Array], Array], int, int]] = [
        ("`structTrainDL`", struct_train, 2, 153_600),
        ("`trainDL`", train, 1, 51_200),
        ("scikit-learn", scikit_train, 1, 20_480),
    ]
    samples = workload(bench, 153_600).training
    training, held_out = bench.save(samples), bench.save(work.held_out)
    for name, peer, size, count in peers:
        begin = time.perf_counter()
        atoms = peer(samples[:count])
        seconds, goal = time.perf_counter() - begin, held_out_energy(bench, atoms, held_out, size)
        nodes = learning_nodes(training)
        nodes["model"]["group_size"] = size
        for fewer in np.geomspace(2048, count, 40) // 256 * 256:
            nodes["x"]["count"] = int(fewer)
            run = bench.run(nodes)
            reached = held_out_energy(bench, run.array("model/dictionary.npy"), held_out, size)
            if reached <= goal:
                break
        report(
            f"Groups of {size}, whole command",
            f"{run.seconds:.2f} s, {fewer:,.0f} samples, E {reached:.2f}",
            f"{name} {seconds:.1f} s, {count:,} samples, E {goal:.2f}",
            f"{seconds / run.seconds:.1f}x",
        )


def settings(bench: Bench, _: Workload) -> None:
    """Both learners on whitened 8 x 8 patches of the sample photos."""
    standard = photo_patches(bench, 8, 32_768, "standard")
    path = bench.save(standard)
    for lam in (0.1, 0.3, 1, 2, 3):
        nodes = learning_nodes(path, **{"lambda": lam})
        nodes["model"]["atoms"] = 128
        codes = bench.run(nodes).summary()["nodes"]["codes"]
        last = codes["last_batch"]
        report(
            f"λ {lam}",
            microseconds(codes["busy_seconds"] / len(standard)),
            result=f"{last['active_groups']:.1f} pairs, {last['snr']:.1f} dB",
        )

    unit = standard / np.sqrt(63, dtype=np.float32)
    training, held_out = bench.save(unit[:12_288]), bench.save(unit[-4096:])
    for sigma, lam in ((0.1, 0.01), (0.3, 0.01), (1, 0.01), (10, 0.01), (1, 1e-4), (1, 0.3)):
        both: Nodes = {
            "x": {"type": "load_vectors", "path": training},
            "local": {
                "type": "llc_infer",
                "input": "x",
                "dictionary": "model",
                "sigma": sigma,
                "lambda": lam,
            },
            "model": {"type": "llc_update", "input": "local", "atoms": 256},
            "others": {"type": "load_vectors", "path": held_out},
            "near": {"type": "llc_encode", "input": "others", "dictionary": "model"},
        }
        found = bench.run(both).summary()["nodes"]
        report(
            f"σ {sigma}, λ {lam}",
            microseconds(found["local"]["busy_seconds"] / 12_288),
            result=f"{found['local']['support']:.0f} words, error {found['near']['error']:.3f}",
        )
