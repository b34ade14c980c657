"""Prints the GPU back end's speed beside batched ADMM in PyTorch, and beside the CPUs."""

import os
import statistics
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from harness import (
    Array,
    Bench,
    Workload,
    coding_nodes,
    learning_nodes,
    photo_patches,
    report,
    run_parts,
)

CPUS = len(os.sched_getaffinity(0))
TOLERANCE = 1e-3
TINY_IMAGES = 79_302_017


def admm_step(base: Any, inverse: Any, z: Any, u: Any, threshold: Any) -> tuple[Any, Any]:
    """One over-relaxed iteration for pairs, with λ = 1. `inverse` is ρ (G + ρ I)⁻¹."""
    v = 1.7 * (base + (z - u) @ inverse) - 0.7 * z + u
    pairs = v.view(len(v), -1, 2)
    lengths = pairs.square().sum(2, keepdim=True).sqrt()
    z = (pairs * (1 - threshold / lengths).clamp(min=0)).view_as(v)
    return z, v - z


@dataclass
class Admm:
    atoms: Any
    samples: Any
    step: Any

    def codes(self, inverse: Any, rho: float, iterations: int) -> Iterator[Any]:
        """The codes after each iteration."""
        base = self.samples @ (self.atoms.T @ inverse / rho)
        z, u = torch.zeros_like(base), torch.zeros_like(base)
        threshold = torch.tensor(1 / rho, device="cuda")
        for _ in range(iterations):
            z, u = self.step(base, inverse, z, u, threshold)
            yield z

    def seconds(self, inverse: Any, rho: float, iterations: int) -> float:
        times = []
        for _ in range(3):
            torch.cuda.synchronize()
            begin = time.perf_counter()
            deque(self.codes(inverse, rho, iterations), maxlen=0)
            torch.cuda.synchronize()
            times.append((time.perf_counter() - begin) / len(self.samples))
        return statistics.median(times)

    def gaps(self, codes: Any) -> Any:
        a, x, s = self.atoms.double(), self.samples.double(), codes.double()
        residual = x - s @ a
        primal = 0.5 * residual.square().sum(1) + s.view(len(s), -1, 2).norm(dim=2).sum(1)
        worst = (residual @ a.T).view(len(s), -1, 2).norm(dim=2).amax(1, keepdim=True)
        theta = residual / worst.clamp(min=1)
        return 1 - (theta * (x - 0.5 * theta)).sum(1) / primal


def best_admm(atoms: Array, samples: Array) -> dict[str, tuple[float, str]]:
    """Seconds a sample until the worst gap, or just the mean, is within the tolerance.

    The peer gets its best ρ and precision, and knows its iteration count ahead.
    """
    step = torch.compile(admm_step, dynamic=False)
    peer = Admm(torch.tensor(atoms).cuda(), torch.tensor(samples).cuda(), step)
    gram = peer.atoms.double() @ peer.atoms.double().T
    results: dict[str, list[tuple[float, str]]] = {"worst": [], "mean": []}
    for precision, kind in (("highest", "float32"), ("high", "TF32")):
        torch.set_float32_matmul_precision(precision)
        for rho in (0.25, 0.5, 1.0, 2.0):
            inverse = rho * torch.linalg.inv(gram + rho * torch.eye(len(gram)).cuda())
            inverse = inverse.float().contiguous()
            needed: dict[str, int] = {}
            for count, codes in enumerate(peer.codes(inverse, rho, 250), 1):
                gaps = peer.gaps(codes)
                if gaps.mean() <= TOLERANCE:
                    needed.setdefault("mean", count)
                if gaps.max() <= TOLERANCE:
                    needed["worst"] = count
                    break
            for goal, count in needed.items():
                how = f"{count} iterations, ρ {rho}, {kind}"
                results[goal].append((peer.seconds(inverse, rho, count), how))
    return {goal: min(found) for goal, found in results.items() if found}


def rate(seconds: float) -> str:
    return f"{1e-6 / seconds:.2f} M/s" if seconds < 2e-6 else f"{1e-3 / seconds:.1f} k/s"


def compare(bench: Bench, name: str, atoms: Array, samples: Array) -> None:
    ours = bench.solve(atoms, samples, device="cuda")
    mine = f"{rate(ours.solver_seconds)} ({rate(ours.seconds)} with transfers), gap {ours.gap:.2e}"
    for goal, (seconds, how) in best_admm(atoms, samples).items():
        peer = f"ADMM to a {goal} gap of 1e-3: {rate(seconds)} ({how})"
        report(name, mine, peer, f"{seconds / ours.solver_seconds:.1f}x")


def solver(bench: Bench, work: Workload) -> None:
    compare(bench, "Solver, 65,536 patches", work.atoms, work.training[:65536])


def tiny(bench: Bench, _: Workload) -> None:
    patches = photo_patches(bench, 32, 73_728, "standard", color=True)
    training = bench.save(patches[8192:])
    runs = []
    for repeat in (1, 5):
        nodes = learning_nodes(training, device="cuda", batch=4096)
        nodes["x"]["repeat"] = repeat
        nodes["model"]["atoms"] = 3072
        runs.append(bench.run(nodes, CPUS))
    compare(bench, "Solver, 3072 x 3072", runs[1].array("model/dictionary.npy"), patches[:8192])
    seconds = (runs[1].seconds - runs[0].seconds) / (4 * 65536)
    hours = f"{TINY_IMAGES * seconds / 3600:.1f} h for 79 million (projected)"
    report("Learning, 3072 x 3072, batch 4096", rate(seconds), "", hours)


def learning(bench: Bench, work: Workload) -> None:
    training = bench.save(work.training)
    for lag in (1, 3):
        nodes = learning_nodes(training, device="cuda", batch=4096, lag=lag)
        nodes["x"]["repeat"] = 16
        run = bench.run(nodes, CPUS)
        summary = run.summary()
        busy = (
            f"`{name}` {node['busy_seconds'] / summary['seconds']:.2f}"
            for name, node in summary["nodes"].items()
        )
        seconds = run.seconds / (16 * len(work.training))
        report(
            f"Learning, whole command, batch 4096, lag {lag}",
            rate(seconds),
            "",
            f"busy: {', '.join(busy)}",
        )

    def learn(device: str, batch: int, count: int) -> tuple[float, float]:
        nodes = learning_nodes(training, device=device, batch=batch)
        nodes["x"]["count"] = count
        run = bench.run(nodes, CPUS)
        return run.seconds, bench.solve(
            run.array("model/dictionary.npy"), work.held_out, device="cuda"
        ).energy

    gpu, cpu = (learn(device, 4096, 409_600)[1] for device in ("cuda", "cpu"))
    report(
        "Held-out E2, 409,600 patches, batch 4096",
        f"{gpu:.3f}",
        f"CPU {cpu:.3f}",
        f"{gpu / cpu - 1:+.2%}",
    )

    goal = bench.solve(work.atoms, work.held_out, device="cuda").energy + 0.29
    cells = []
    for device, batch in (("cuda", 1024), ("cpu", 256)):
        count = 32_768
        while (result := learn(device, batch, count))[1] > goal and count < len(work.training):
            count = count * 3 // 2
        cells.append(
            f"{device} {result[0]:.2f} s (E {result[1]:.2f}, {count:,} patches, batch {batch})"
        )
    report(f"Time to a held-out E2 of {goal:.1f}", *cells)


def threads(bench: Bench, work: Workload) -> None:
    training = bench.save(work.training[:204_800])
    jobs = {
        "inference": coding_nodes(training, bench.save(work.atoms)),
        "learning, batch 256": learning_nodes(training),
        "learning, batch 2048": learning_nodes(training, batch=2048),
    }
    counts = [count for count in (1, 2, 4, 8, 16, 32, 64) if count <= CPUS]
    for name, nodes in jobs.items():
        times = [bench.run(nodes, count).summary()["seconds"] for count in counts]
        gains = ", ".join(f"{n}: {times[0] / t:.1f}x" for n, t in zip(counts, times, strict=True))
        report(f"CPU threads, {name}", f"{rate(times[0] / 204_800)} on one", "", gains)


if __name__ == "__main__":
    note = f"{torch.cuda.get_device_name()}, {CPUS} CPUs, PyTorch {torch.__version__}."
    run_parts([solver, tiny, learning, threads], note, count=1 << 20)
