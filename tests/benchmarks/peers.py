"""Other programs' solvers that more than one benchmark calls."""

import time

import numpy as np
import spams
from harness import Array, Solved, energy_and_gap


def fista(atoms: Array, samples: Array, size: int, lam: float) -> Solved:
    """SPAMS with the fastest settings found, in float32, to a relative duality gap of 1e-3."""
    x, d = np.asfortranarray(samples.T), np.asfortranarray(atoms.T)
    start = np.zeros((len(atoms), len(samples)), np.float32, order="F")
    lipschitz = float(np.linalg.norm(atoms, 2) ** 2)
    begin = time.perf_counter()
    codes = spams.fistaFlat(
        x, d, start, False, loss="square", regul="group-lasso-l2", size_group=size, lambda1=lam,
        fixed_step=True, L0=lipschitz, compute_gram=True, tol=1e-3, it0=10, max_it=5000,
        numThreads=1,
    )  # fmt: skip
    seconds = (time.perf_counter() - begin) / len(samples)
    return Solved(seconds, seconds, *energy_and_gap(atoms, samples, codes.T, size, lam))
