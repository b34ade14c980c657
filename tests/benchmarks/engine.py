"""The engine's own costs: overhead, threads, ranks, memory, and how they grow with the input."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness import (
    ROOT,
    Bench,
    Nodes,
    Workload,
    best_seconds,
    coding_nodes,
    learning_nodes,
    microseconds,
    report,
)
from inference import CASES, patches
from sources import make_video

CONFIGS = ROOT / "configs"
MPIRUN = "mpirun --allow-run-as-root -n 2" if os.geteuid() == 0 else "mpirun -n 2"


def overhead(bench: Bench, work: Workload) -> None:
    nodes = coding_nodes(bench.save(work.training[:51_200]), bench.save(work.atoms))
    summary = bench.run(nodes).summary()
    inside = sum(node["busy_seconds"] for node in summary["nodes"].values())
    report(
        "A coding run, less start-up",
        f"{summary['seconds']:.3f} s",
        f"its nodes' calls {inside:.3f} s",
        f"{summary['seconds'] / inside - 1:+.1%}",
    )
    nodes = coding_nodes(bench.save(work.held_out[:16]), bench.save(work.atoms))
    report(
        "A small job: 16 patches, whole command",
        f"{best_seconds(lambda: bench.run(nodes), 5):.2f} s",
    )


def threads(bench: Bench, work: Workload) -> None:
    """The projection takes the update as wholly serial, with inference on the other cores."""
    training = bench.save(work.training)
    llc: Nodes = {
        "x": {"type": "load_vectors", "path": bench.save(work.training[:20_480])},
        "codes": {"type": "llc_infer", "input": "x", "dictionary": "model"},
        "model": {
            "type": "llc_update",
            "input": "codes",
            "init": bench.save(work.training[-1024:]),
        },
    }
    loops = {
        f"Subspaces, batch {batch}": learning_nodes(training, batch=batch) for batch in (256, 2048)
    }
    for name, nodes in (loops | {"LLC, 1024 words": llc}).items():
        nodes["model"].setdefault("init", bench.save(work.atoms))
        runs = [[bench.run(nodes, count).summary() for count in (1, 2)] for _ in range(3)]
        one, two = (min(side, key=lambda run: run["seconds"]) for side in zip(*runs, strict=True))
        serial = one["nodes"]["model"]["busy_seconds"] / one["seconds"]
        report(
            f"{name}, two threads",
            f"{two['seconds']:.2f} s",
            f"one thread {one['seconds']:.2f} s, update {serial:.1%}",
            f"{one['seconds'] / two['seconds']:.2f}x; "
            f"projected {min(16, 1 / serial):.0f}x on 16, {min(64, 1 / serial):.0f}x on 64",
        )
    alone, both = (bench.run_file(CONFIGS / "movie.json", count).seconds for count in (1, 2))
    report(
        "`movie.json`, two threads",
        f"{both:.1f} s",
        f"one thread {alone:.1f} s",
        f"{alone / both:.2f}x",
    )


def ranks(bench: Bench, work: Workload) -> None:
    tiny = learning_nodes(
        bench.save(patches(bench.build, bench.scratch, CASES[-1].patch, True)[:12_288]),
        batch=2048,
        lag=0,
    )
    tiny["model"]["init"] = bench.save(CASES[-1].problem(bench, work)[0])
    usual = learning_nodes(bench.save(work.training))
    usual["x"]["repeat"] = 4
    for name, nodes in {"16 x 16, batch 256": usual, "3072 x 3072, batch 2048": tiny}.items():
        config = bench.config(nodes)
        one, two = bench.run_file(config, 1), bench.run_file(config, 1, prefix=MPIRUN)
        with ThreadPoolExecutor(2) as pool:  # What the machine gives two processes that never meet.
            apart = max(run.seconds for run in pool.map(bench.run_file, [config] * 2, [1] * 2))
        found = two.summary()["nodes"]
        rounds = found["model"]["rounds"]
        report(
            f"{name}, two ranks",
            f"{two.seconds:.1f} s; "
            f"a round: {found['model']['exchanged_bytes'] / rounds / 1e6:.3g} MB, "
            f"coding {microseconds(found['codes']['busy_seconds'] / rounds / 2)}, "
            f"update {microseconds(found['model']['busy_seconds'] / rounds)}",
            f"one process {one.seconds:.1f} s",
            f"{one.seconds / two.seconds:.2f}x; two separate runs {2 * one.seconds / apart:.2f}x",
        )


def memory(bench: Bench, _: Workload) -> None:
    """With frequent checkpoints, at which the peak lies."""
    for name, *settings in [
        ("movie.json",),
        (
            "movie.json",
            "movie.total=250",
            "mixed.buffer=192000",
            "subspaces.atoms=16",
        ),
        (
            "movie.json",
            "movie.repeat=1",
            "subspaces.atoms=4096",
            "patches.per_frame=48",
            "codebook.atoms=16",
            "subspaces.replay=0",
        ),
        ("movie.json", f"movie.path={make_video(bench, '3840x2160', 24)}", "movie.repeat=1"),
        ("classify.json",),
    ]:
        settings.append("checkpoint_seconds=0.5")
        check = [
            bench.build / "sparseflow",
            "check",
            CONFIGS / name,
            "--threads=2",
            *(f"--set={s}" for s in settings),
        ]
        estimate = re.findall(
            "Peak memory: about (.*) with",
            subprocess.check_output(list(map(str, check)), text=True),
        )
        peak = bench.run_with_peak(CONFIGS / name, 2, *settings)[1]
        report(
            f"Peak memory, `{' '.join([name, *settings[:-1]])}`",
            f"{peak:.0f} MiB",
            f"estimate {estimate[0]}",
        )


def scale(bench: Bench, _: Workload) -> None:
    """Whitening, patches and a small learner, on two threads."""
    random = np.random.default_rng(0)

    def folder_of(files: int, side: int) -> str:
        folder = bench.folder()
        pixels = random.integers(256, size=(side, side), dtype=np.uint8).tobytes()
        (folder / "0.pgm").write_bytes(f"P5 {side} {side} 255\n".encode() + pixels)
        for number in range(1, files):
            (folder / f"{number}.pgm").hardlink_to(folder / "0.pgm")
        return f"x.path={folder}"

    cutting: Nodes = {
        "x": {"type": "load_frames", "path": str(ROOT / "examples/data/pan.mp4")},
        "white": {"type": "whiten", "input": "x"},
        "cut": {"type": "sample_patches", "input": "white", "size": 8, "per_frame": 32},
        "standard": {"type": "normalize", "input": "cut"},
    }
    nodes = learning_nodes("") | cutting
    nodes["codes"]["input"] = "standard"
    nodes["model"]["atoms"] = 64
    for name, *sizes in [
        ("stream", "x.repeat=5", "x.repeat=50"),
        ("files", folder_of(3000, 64), folder_of(30_000, 64)),
        ("frame area", folder_of(100, 640), folder_of(100, 2048)),
    ]:
        usual, large = (bench.run_with_peak(bench.config(nodes), 2, size) for size in sizes)
        seconds = [side[0].summary()["seconds"] for side in (usual, large)]
        report(
            f"Ten times the {name}",
            f"{seconds[1]:.1f} s, {large[1]:.0f} MiB",
            f"a tenth: {seconds[0]:.2f} s, {usual[1]:.0f} MiB",
            f"{seconds[1] / seconds[0]:.1f}x the time",
        )
