"""Subspace inference over the sizes and settings that users bring, beside the fastest peer."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from harness import (
    ROOT,
    Array,
    Bench,
    Nodes,
    Solved,
    Workload,
    coding_nodes,
    learning_nodes,
    microseconds,
    public,
    report,
)
from peers import admm, block_descent, fista, lars

TRAINING = 12_288
CODED = 1024


@cache
def patches(build: Path, scratch: Path, patch: tuple[int, ...], white: bool) -> Array:
    """Standardised patches of a side, channels and frames: from a movie, or from photos."""
    side, channels, frames = patch
    photos = public("data/photos") or ROOT / "examples/data/photos"
    path = ROOT / "examples/data/pan.mp4" if frames > 1 else photos
    cut = {"size": side, "frames": frames, "per_frame": 256 if frames > 1 else 4096}
    nodes: Nodes = {
        "in": {"type": "load_frames", "path": str(path), "color": channels > 1},
        "white": {"type": "whiten", "input": "in"},
        "cut": {"type": "sample_patches", "input": "white" if white else "in", **cut},
        "some": {"type": "reservoir", "input": "cut", "count": TRAINING + CODED},
        "standard": {"type": "normalize", "input": "some"},
        "kept": {"type": "save", "input": "standard"},
    }
    return Bench(build, scratch).run(nodes, 2).array("kept/data.npy")


@dataclass
class Case:
    patch: tuple[int, ...]
    atoms: int
    size: int
    lam: float = 1
    white: bool = True
    energy: str = "E2"
    reference: bool = False

    def name(self) -> str:
        sizes = [self.patch[0], self.patch[0], *(n for n in self.patch[1:] if n > 1)]
        data = (
            "Reference"
            if self.reference
            else " x ".join(map(str, sizes)) + " raw" * (not self.white)
        )
        return f"{data}, {self.atoms} / {self.size}, λ {self.lam:g}" + ", E1" * (
            self.energy == "E1"
        )

    def problem(self, bench: Bench, work: Workload) -> tuple[Array, Array]:
        """A dictionary that was learned at these settings, and other samples to code."""
        if self.reference:
            atoms = work.atoms.copy()
            if self.energy == "E1":  # Orthonormal pairs would make E1 equal E2.
                atoms[1::2] = 0.6 * atoms[1::2] + 0.8 * atoms[::2]
            return atoms, work.held_out
        data = patches(bench.build, bench.scratch, self.patch, self.white)
        large = {"batch": 2048, "lag": 0} if self.atoms > 2048 else {}
        training = data[CODED : CODED + (4096 if large else TRAINING)]
        nodes = learning_nodes(
            bench.save(training), tolerance=0.02, **large, **{"lambda": self.lam}
        )
        nodes["model"] |= {"atoms": self.atoms, "group_size": self.size}
        return bench.run(nodes, 2).array("model/dictionary.npy"), data[:CODED]


SMALL, USUAL = (8, 1, 1), (16, 1, 1)
CASES = [
    *(Case(USUAL, 512, 2, lam, reference=True) for lam in (1, 0.1, 0.3, 3)),
    Case(USUAL, 512, 2, energy="E1", reference=True),
    Case(USUAL, 512, 1),
    Case(USUAL, 256, 2),
    Case(USUAL, 512, 4),
    Case(USUAL, 1024, 8),
    Case(USUAL, 512, 2, 0.3, white=False),
    Case(USUAL, 512, 1, white=False),
    Case(SMALL, 64, 8, 0.3),
    Case(SMALL, 128, 1, 0.1),
    Case(SMALL, 256, 4),
    Case(SMALL, 128, 2, white=False),
    Case((10, 1, 1), 300, 3, 0.5),
    Case((12, 1, 7), 1008, 2),
    Case((32, 3, 1), 3072, 2),
]


def peers(atoms: Array, samples: Array, size: int, lam: float) -> dict[str, Solved]:
    """Each on a number of samples that keeps it efficient and brief."""
    large = atoms.size > 500_000
    found = {
        "ADMM": admm(atoms, samples[: 128 if large else 256], size, lam),
        "`fistaFlat`": fista(atoms, samples[: 8 if large else 64], size, lam),
        "skglm": block_descent(atoms, samples[: 2 if large else 8], size, lam),
    }
    return found | ({"`lasso`": lars(atoms, samples[:512], size, lam)} if size == 1 else {})


def compare(name: str, ours: float, others: dict[str, Solved]) -> None:
    """The fastest peer comes first."""
    ranked = sorted(others.items(), key=lambda peer: peer[1].seconds)
    cells = [
        f"{peer} {microseconds(s.seconds)}" + f" (gap {s.gap:.0e})" * (not s.gap < 2e-3)
        for peer, s in ranked
    ]
    report(
        name,
        microseconds(ours),
        ", ".join(cells),
        ", ".join(f"{s.seconds / ours:.3g}x" for _, s in ranked),
    )


def inference(bench: Bench, work: Workload) -> None:
    for case in CASES:
        atoms, samples = case.problem(bench, work)
        ours = bench.solve(atoms, samples, case.size, case.lam, energy=case.energy)
        assert ours.gap <= 1e-3, (case, ours)
        others = peers(atoms, samples, case.size, case.lam)
        compare(case.name(), ours.seconds, others)
        if case is not CASES[0]:
            continue
        nodes = coding_nodes(bench.save(work.training), bench.save(atoms))
        nodes["x"]["repeat"] = 10
        compare(
            "The same, a million, whole command",
            bench.run(nodes).seconds / (10 * len(work.training)),
            others,
        )
        narrow = bench.solve(atoms, samples, device="avx2")
        assert narrow.gap <= 1e-3, narrow
        report(
            "The same, with AVX2 at most",
            microseconds(narrow.seconds),
            result=f"{ours.seconds / narrow.seconds:.0%} of the speed",
        )
        one = np.ascontiguousarray(samples[:1])
        alone = {"`fistaFlat`": fista(atoms, one, 2, 1), "skglm": block_descent(atoms, one, 2, 1)}
        compare("The same, one sample with all set-up", bench.solve(atoms, one).seconds, alone)
