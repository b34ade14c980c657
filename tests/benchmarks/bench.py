"""Prints sparseflow's speed and accuracy beside its peers', as a Markdown table."""

import time

from classification import PARTS
from engine import memory, overhead, ranks, scale, threads
from harness import Bench, Nodes, Workload, neighbor_error, photo_patches, report, run_parts
from inference import inference
from learning import learning, settings
from release import release
from sklearn.cluster import KMeans
from sources import arrays, pictures, preprocessing
from subspaces import collapse, denoise, order, pairs, solvers, tiny
from threadpoolctl import threadpool_info, threadpool_limits


def llc(bench: Bench, _: Workload) -> None:
    patches = photo_patches(bench, 8, 55_000, "unit")
    training, held_out = patches[:50_000], bench.save(patches[50_000:])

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
        ours, peer = (
            neighbor_error(bench, found, held_out)
            for found in (run.array("model/dictionary.npy"), centres)
        )
        report(
            f"LLC codebook, {words} words",
            f"error {ours:.3f} in {run.seconds:.1f} s",
            f"`KMeans` error {peer:.3f} in {seconds:.1f} s",
            f"{1 - ours / peer:.0%} lower",
        )


def main() -> None:
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    with threadpool_limits(1):
        run_parts(
            [
                inference,
                learning,
                llc,
                release,
                settings,
                overhead,
                threads,
                ranks,
                memory,
                scale,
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
