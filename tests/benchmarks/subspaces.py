"""The subspace sparsenet's claims: collapse, solvers, pairs, order, scale and denoising."""

import json
import time

import numpy as np
import pandas as pd
from harness import ROOT, Array, Bench, Workload, coding_nodes, public, report
from PIL import Image
from sklearn.decomposition import MiniBatchDictionaryLearning
from sklearn.feature_extraction.image import extract_patches_2d, reconstruct_from_patches_2d
from sklearn.linear_model import orthogonal_mp_gram

CONFIGS = ROOT / "configs"
PHOTOS = ROOT / "examples/data/photos"
DATA = public("data")


def collapse(bench: Bench, _: Workload) -> None:
    runs = [bench.run_file(CONFIGS / "collapse.json", 2, f"seed={seed}") for seed in (1, 2, 3)]

    def shares(learner: str) -> str:
        pairs = [run.array(f"{learner}/dictionary.npy").reshape(64, 2, 64) for run in runs]
        values = np.linalg.svd(pairs, compute_uv=False)
        return ", ".join(
            f"{share:.0%}" for share in (values[..., 1] < 0.1 * values[..., 0]).mean(1)
        )

    report("Collapsed pairs, three seeds", f"E2 {shares('e2')}", f"E1 {shares('e1')}")


def solvers(bench: Bench, work: Workload) -> None:
    samples, atoms = bench.save(work.held_out[:512]), work.atoms.copy()
    atoms[1::2] = 0.6 * atoms[1::2] + 0.8 * atoms[::2]  # Orthonormal pairs would make E1 equal E2.
    for energy in ("E2", "E1"):
        cells, seconds = [], []
        for solver in ("coordinate", "lbfgs"):
            nodes = coding_nodes(samples, bench.save(atoms), energy=energy, solver=solver)
            codes = bench.run(nodes).summary()["nodes"]["codes"]
            seconds.append(codes["busy_seconds"] / 512)
            accuracy = f"E {codes['energy']:.3f}, gap {codes['worst_gap']:.2e}"
            cells.append(f"`{solver}` {seconds[-1] * 1e6:.0f} µs, {accuracy}")
        report(f"Solvers, {energy}", cells[0], cells[1], f"{seconds[1] / seconds[0]:.0f}x")


def pairs(bench: Bench, _: Workload) -> None:
    if DATA:
        run = bench.run_file(
            CONFIGS / "images.json", 2, f"images.path={DATA}/olshausen/IMAGES_rebuilt.mat"
        )
    else:
        run = bench.run_file(CONFIGS / "movie.json", 2)
    atoms = pd.read_csv(run.out / "subspaces/atoms.csv")

    def quartiles(values: Array, digits: int = 0) -> str:
        return ", ".join(f"{q:.{digits}f}" for q in np.nanpercentile(values, [25, 50, 75]))

    def apart(column: str, shift: int) -> Array:
        values = atoms[column].to_numpy()
        return np.asarray(np.abs(values[::2] - np.roll(values[1::2], shift)))

    atoms["octave"] = np.log2(atoms["frequency"])
    angles = [quartiles(90 - np.abs(apart("orientation", shift) - 90)) for shift in (0, 1)]
    octaves = [quartiles(apart("octave", shift), 2) for shift in (0, 1)]
    phases = quartiles(np.abs(atoms["phase_difference"].to_numpy() - 90))
    report("Orientations apart, quartiles", f"a pair {angles[0]}°", f"two pairs {angles[1]}°")
    report("Octaves apart, quartiles", f"a pair {octaves[0]}", f"two pairs {octaves[1]}")
    report("Phase from quadrature, quartiles", f"a pair {phases}°", "uniform 22, 45, 68°")


def order(bench: Bench, _: Workload) -> None:
    """`movie.json` on one texture and then another, against the same frames alternating."""
    rng = np.random.default_rng(0)

    def shots(name: str, count: int) -> Array:
        photo = np.asarray(Image.open(PHOTOS / name).convert("L"))
        return np.stack(
            [photo[y : y + 240, x : x + 320] for y, x in rng.integers(192, size=(count, 2))]
        )

    first, second = shots("grass.jpg", 48), shots("gravel.jpg", 48)
    unseen = f"movie.path={bench.save(shots('grass.jpg', 12))}"

    def energy(movie: Array) -> float:
        run = bench.run_file(
            CONFIGS / "movie.json",
            2,
            f"movie.path={bench.save(movie)}",
            "movie.repeat=1",
            "fewer.count=512",
        )
        coded = bench.run_file(run.out / "subspaces/encode.json", 2, unseen)
        return float(coded.summary()["nodes"]["codes"]["energy"])

    ordered = energy(np.concatenate([first, second]))
    mixed = energy(np.stack([first, second], 1).reshape(-1, 240, 320))
    report(
        "E2 of the first of two textures",
        f"in turn {ordered:.2f}",
        f"mixed {mixed:.2f}",
        f"{ordered / mixed - 1:+.2%}",
    )


def tiny(bench: Bench, _: Workload) -> None:
    """`tiny.json` for ten batches, on CIFAR-10 or else on pieces of the sample photos."""
    config = json.loads(
        "".join(line for line in (CONFIGS / "tiny.json").open() if "//" not in line)
    )
    nodes = config["nodes"]
    if DATA:
        training = {"path": str(DATA / "cifar/data_batch_1_first4000.bin"), "format": "cifar"}
        testing = {"path": str(DATA / "cifar/test_batch_first1000.bin"), "format": "cifar"}
    else:
        photo = np.asarray(Image.open(PHOTOS / "astronaut.jpg"))
        pieces = extract_patches_2d(photo, (32, 32), max_patches=5000, random_state=0).astype("u1")
        training = {"path": bench.save(pieces[:4000]), "format": "auto"}
        testing = {"path": bench.save(pieces[4000:]), "format": "auto"}
    nodes["images"] |= {**training, "repeat": 6}
    nodes["sample"]["count"] = 20480
    nodes["subspaces"]["replay"] = 0
    nodes["codes"] |= {"validate": "unseen", "validate_every": 2048}
    nodes["others"] = {"type": "load_frames", "color": True, "count": 256, **testing}
    nodes["flat"] = {"type": "flatten", "input": "others"}
    nodes["unseen"] = {"type": "normalize", "input": "flat"}
    run, peak = bench.run_with_peak(bench.config(nodes), 2)
    lines = pd.read_json(run.out / "metrics.jsonl", lines=True)
    curve = [
        *lines["held_out_energy"].dropna()[1:],
        run.summary()["nodes"]["codes"]["held_out_energy"],
    ]
    report(
        "3072 x 3072, 20,480 pictures, two threads",
        f"{run.seconds:.0f} s, {peak:.0f} MiB",
        "held-out E2 " + ", ".join(f"{energy:.1f}" for energy in curve),
    )


def omp_denoise(noisy: Array, sigma: float) -> Array:
    """256 atoms of 8 x 8, and each patch coded until its error is that of 1.15 sigma."""
    patches = extract_patches_2d(noisy, (8, 8)).reshape(-1, 64)
    means = patches.mean(1, keepdims=True)
    patches = patches - means
    training = np.random.default_rng(0).permutation(patches)[:20_000]
    learner = MiniBatchDictionaryLearning(256, alpha=3 * sigma, max_iter=1, random_state=0)
    atoms = learner.fit(training).components_
    bound, squares = 64 * (1.15 * sigma) ** 2, (patches**2).sum(1)
    busy = squares > bound
    codes = orthogonal_mp_gram(
        atoms @ atoms.T, atoms @ patches[busy].T, tol=bound, norms_squared=squares[busy]
    )
    cleaned = np.broadcast_to(means, patches.shape).copy()
    cleaned[busy] += codes.T @ atoms
    return np.asarray(reconstruct_from_patches_2d(cleaned.reshape(-1, 8, 8), noisy.shape))


def denoise(bench: Bench, _: Workload) -> None:
    files = sorted((DATA / "photos").glob("gb82*")) if DATA else [PHOTOS / "coffee.jpg"]
    for file in files:
        clean = np.asarray(Image.open(file).convert("L"))[128:384, 128:384] / 255
        noisy = np.random.default_rng(0).normal(clean, 25 / 255).astype(np.float32)
        run = bench.run_file(CONFIGS / "denoise.json", 1, f"images.path={bench.save(noisy)}")
        begin = time.perf_counter()
        theirs = omp_denoise(noisy, 25 / 255)
        seconds = time.perf_counter() - begin
        ours, peer = (
            -10 * np.log10(np.mean((x - clean) ** 2))
            for x in (run.array("denoised/data.npy")[0], theirs)
        )
        report(
            f"Denoising `{file.stem}`",
            f"{ours:.2f} dB, {run.seconds:.2f} s",
            f"scikit-learn {peer:.2f} dB, {seconds:.1f} s",
            f"{seconds / run.seconds:.0f}x",
        )
