"""Learning beside release 0.3.0, whose build folder SPARSEFLOW_RELEASE names."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from harness import (
    ROOT,
    Array,
    Bench,
    Nodes,
    Workload,
    held_out_energy,
    learning_nodes,
    neighbor_error,
    photo_patches,
    public,
    report,
    workload,
)
from PIL import Image

HELD_OUT = 2048


def raw_patches(count: int) -> Array:
    photo = np.asarray(Image.open(ROOT / "examples/data/photos/camera.jpg").convert("L")) / 255
    windows = np.lib.stride_tricks.sliding_window_view(photo.astype(np.float32), (16, 16))
    rng = np.random.default_rng(0)
    return np.asarray(
        windows[tuple(rng.integers(n, size=count) for n in windows.shape[:2])].reshape(count, -1)
    )


def planted(count: int) -> Array:
    """Each sample has about three of 32 subspaces of four."""
    rng = np.random.default_rng(0)
    atoms = np.linalg.qr(rng.normal(size=(32, 64, 4)))[0].transpose(0, 2, 1).reshape(128, 64)
    codes = 3 * rng.normal(size=(count, 128)) * np.repeat(rng.random((count, 32)) < 3 / 32, 4, 1)
    return np.asarray(codes @ atoms + 0.1 * rng.normal(size=(count, 64)), np.float32)


def release(bench: Bench, work: Workload) -> None:
    if not (folder := os.environ.get("SPARSEFLOW_RELEASE")):
        return
    old = Bench(Path(folder), bench.scratch)

    def compare(
        name: str,
        training: str,
        held_out: Array,
        counts: tuple[int, int],
        infer: dict[str, Any],
        **update: Any,
    ) -> None:
        """Each side takes its count of samples in one pass."""
        cells, seconds = [], []
        for side, count in zip((bench, old), counts, strict=True):
            nodes = learning_nodes(training, **infer)
            nodes["x"] |= {"count": count, "repeat": update.get("repeat", 1)}
            nodes["model"] |= {key: value for key, value in update.items() if key != "repeat"}
            if side is old:
                del nodes["model"]["replay"]
            run = side.run(nodes, 1 + (held_out.shape[1] > 1000))
            atoms, size = run.array("model/dictionary.npy"), update.get("group_size", 2)
            energy = held_out_energy(
                bench, atoms, bench.save(held_out), size, nodes["codes"]["lambda"]
            )
            cells.append(f"E {energy:.5g} in {run.seconds:.1f} s")
            seconds.append(run.seconds)
        report(name, cells[0], cells[1], f"{seconds[1] / seconds[0]:.1f}x")

    patches = bench.save(workload(bench, 819_200).training)
    for counts in ((409_600, 409_600), (276_480, 819_200)):
        compare(f"Reference, {counts[0]:,} and {counts[1]:,}", patches, work.held_out, counts, {})
    usual = (102_400, 102_400)
    for size in (1, 4, 8):
        compare(f"Groups of {size}", patches, work.held_out, usual, {}, group_size=size)
    compare("Batches of 4096", patches, work.held_out, (409_600, 409_600), {"batch": 4096})

    def split(name: str, samples: Array, infer: dict[str, Any], **update: Any) -> None:
        held = min(HELD_OUT, len(samples) // 16)
        counts = (len(samples) - held,) * 2
        compare(name, bench.save(samples[held:]), samples[:held], counts, infer, **update)

    split("Raw patches", raw_patches(102_400 + HELD_OUT), {"lambda": 0.1}, atoms=256)
    split("Planted subspaces", planted(102_400 + HELD_OUT), {}, atoms=160, group_size=4)
    if data := public("data"):
        sift = np.fromfile(data / "sift/bigann10k.bvecs", np.uint8).reshape(-1, 132)[:, 4:]
        split("SIFT, ten passes", sift.astype(np.float32), {"lambda": 35}, atoms=256, repeat=10)
        cifar = np.fromfile(data / "cifar/data_batch_1_first4000.bin", np.uint8)
        pictures = cifar.reshape(-1, 3073)[:, 1:].astype(np.float32)
        pictures = (pictures - pictures.mean(1, keepdims=True)) / pictures.std(1, keepdims=True)
        split("3072 x 3072, five passes", pictures, {"batch": 2048, "lag": 0}, atoms=3072, repeat=5)
    codebook(bench, old)


def codebook(new: Bench, old: Bench) -> None:
    """The LLC branch of the demo."""
    patches = photo_patches(new, 16, 50_000 + HELD_OUT, "unit")
    nodes: Nodes = {
        "x": {"type": "load_vectors", "path": new.save(patches[HELD_OUT:])},
        "codes": {"type": "llc_infer", "input": "x", "dictionary": "model"},
        "model": {"type": "llc_update", "input": "codes", "atoms": 256},
    }
    runs = [side.run(nodes) for side in (new, old)]
    held_out = new.save(patches[:HELD_OUT])
    errors = [neighbor_error(new, run.array("model/dictionary.npy"), held_out) for run in runs]
    ours, theirs = (f"error {errors[i]:.4f} in {runs[i].seconds:.1f} s" for i in (0, 1))
    report("LLC, 256 words", ours, theirs, f"{runs[1].seconds / runs[0].seconds:.1f}x")
