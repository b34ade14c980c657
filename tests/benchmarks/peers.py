"""Other programs' solvers of the group lasso."""

import time
from collections.abc import Iterator

import numpy as np
import skglm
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


def lars(atoms: Array, samples: Array, _size: int, lam: float) -> Solved:
    """SPAMS's homotopy for the lasso, which is exact."""
    x, d = np.asfortranarray(samples.T), np.asfortranarray(atoms.T)
    begin = time.perf_counter()
    codes = spams.lasso(x, d, lambda1=lam, mode=2, numThreads=1)
    seconds = (time.perf_counter() - begin) / len(samples)
    return Solved(seconds, seconds, *energy_and_gap(atoms, samples, codes.toarray().T, 1, lam))


def admm_steps(atoms: Array, samples: Array, size: int, lam: float, rho: float) -> Iterator[Array]:
    """Over-relaxed ADMM on a whole batch in float32: zeros once set up, then each step's codes."""
    gram = atoms.astype(float) @ atoms.T
    # Member by member, so that a group's length is a sum of whole rows.
    order = np.arange(len(atoms)).reshape(-1, size).T.ravel()
    inverse = np.linalg.inv(gram + rho * np.eye(len(atoms)))[order][:, order]
    ridge = (1.8 * inverse @ atoms[order]).astype(np.float32)
    mixing = (1.8 * rho * inverse - 0.9 * np.eye(len(atoms))).astype(np.float32)
    point = np.zeros((size, len(atoms) // size, len(samples)), np.float32)
    codes = point.copy()
    yield codes
    start = (ridge @ samples.T).reshape(point.shape)
    while True:
        codes += codes
        codes -= point
        point *= 0.1
        point += (mixing @ codes.reshape(len(atoms), -1)).reshape(point.shape)
        point += start
        lengths = np.sqrt(np.einsum("kgn,kgn->gn", point, point))
        np.maximum(lengths, lam / rho, out=lengths)
        np.multiply(point, 1 - (lam / rho) / lengths, out=codes)
        yield codes


def admm(atoms: Array, samples: Array, size: int, lam: float) -> Solved:
    """With its best step size and its number of steps known ahead, and its set-up left out."""

    def solved(rho: float, most_seconds: float) -> Solved | None:
        steps = admm_steps(atoms, samples, size, lam, rho)
        next(steps)
        seconds, taken = 0.0, 0
        while seconds < most_seconds:
            begin = time.perf_counter()
            for _ in range(count := 2 + taken // 12):
                codes = next(steps)
            seconds += (time.perf_counter() - begin) / len(samples)
            taken += count
            energy, gap = energy_and_gap(
                atoms, samples, codes.T.reshape(len(samples), -1), size, lam
            )
            if gap <= 1e-3:
                return Solved(seconds, seconds, energy, gap)
        return None

    best = Solved(20 / len(samples), np.inf, np.nan, np.nan)
    rho = lam
    for factor in (1, 2, 0.5):
        while found := solved(rho * factor, best.seconds):
            best, rho = found, rho * factor
            if factor == 1:
                break
    return best


def block_descent(atoms: Array, samples: Array, size: int, lam: float) -> Solved:
    """skglm's working sets with Anderson acceleration, at the loosest tolerance that certifies."""
    design = np.asfortranarray(atoms.T, float)
    alpha = lam / atoms.shape[1]
    for tolerance in (3e-3, 1e-3, 3e-4, 1e-4):
        settings = {
            "alpha": alpha,
            "tol": tolerance * alpha,
            "fit_intercept": False,
            "max_iter": 500,
        }
        model = skglm.GroupLasso(size, **settings) if size > 1 else skglm.Lasso(**settings)
        model.fit(design[:, : 2 * size], samples[0].astype(float))  # Compiles it.
        begin = time.perf_counter()
        codes = np.array([model.fit(design, x.astype(float)).coef_.copy() for x in samples])
        seconds = (time.perf_counter() - begin) / len(samples)
        result = Solved(seconds, seconds, *energy_and_gap(atoms, samples, codes, size, lam))
        if result.gap <= 1e-3:
            break
    return result
