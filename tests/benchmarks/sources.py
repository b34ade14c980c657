"""Each source, and the usual preprocessing, beside the same work in Python."""

import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import h5py
import numpy as np
import pandas as pd
import scipy.fft
import scipy.io
import tifffile
from harness import ROOT, Array, Bench, Nodes, Workload, best_seconds, report
from PIL import Image

WHITE = np.float32(255)


def our_seconds(bench: Bench, nodes: Nodes) -> float:
    """The whole command less its start-up, as Python's time is without its imports."""
    version = [str(bench.build / "sparseflow"), "--version"]
    start_up = best_seconds(lambda: subprocess.check_output(version))
    return best_seconds(lambda: bench.run(nodes)) - start_up


def compare(work: str, ours: float, peers: dict[str, Callable[[], object]]) -> None:
    seconds, name = min((best_seconds(peer), name) for name, peer in peers.items())
    report(work, f"{ours:.2f} s", f"{name} {seconds:.2f} s", f"{seconds / ours:.1f}x")


def make_video(bench: Bench, size: str, frames: int = 192) -> Path:
    path = bench.folder() / "video.mp4"
    source = ["-stream_loop", "99", "-i", str(ROOT / "examples/data/pan.mp4")]
    coding = ["-frames", str(frames), "-s", size, "-crf", "23", "-preset", "veryfast"]
    subprocess.check_call(["ffmpeg", "-v", "error", *source, *coding, path])
    return path


def video_frames(path: Path) -> Iterator[Array]:
    video = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    while (picture := video.read()[1]) is not None:
        yield cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY) / WHITE


def python_patches(path: Path, rows: int, cols: int, scipy_dct: bool) -> None:
    """Mirrored edges through a float32 cosine transform, several times faster than a padded FFT."""
    f = np.hypot(np.arange(rows)[:, None] / (2 * rows), np.arange(cols) / (2 * cols))
    gains = (f * np.exp(-((f / 0.4) ** 4))).astype(np.float32)
    rng = np.random.default_rng(0)

    def patches(frame: Array) -> None:
        if scipy_dct:
            white = scipy.fft.idctn(scipy.fft.dctn(frame) * gains, overwrite_x=True)
        else:
            white = cv2.idct(cv2.dct(frame) * gains)
        white *= np.sqrt(0.1 / white.var())
        windows = np.lib.stride_tricks.sliding_window_view(white[4:-4, 4:-4], (16, 16))
        windows[rng.integers(rows - 23, size=256), rng.integers(cols - 23, size=256)].std((1, 2))

    for frame in video_frames(path):
        patches(frame)


def preprocessing(bench: Bench, _: Workload) -> None:
    cv2.setNumThreads(1)
    for cols, rows, frames in (
        (128, 128, 1920),
        (640, 480, 192),
        (1280, 720, 96),
        (3840, 2160, 10),
    ):
        path = make_video(bench, f"{cols}x{rows}", frames)
        nodes: Nodes = {
            "movie": {"type": "load_frames", "path": str(path)},
            "white": {"type": "whiten", "input": "movie"},
            "patches": {"type": "sample_patches", "input": "white"},
        }
        peer = partial(python_patches, path, rows, cols)
        peers: dict[str, Callable[[], object]] = {
            "OpenCV and NumPy": partial(peer, scipy_dct=False),
            "OpenCV and SciPy": partial(peer, scipy_dct=True),
        }
        compare(
            f"Video → whiten → patches, {frames} of {cols} x {rows}",
            our_seconds(bench, nodes),
            peers,
        )


def compare_source(
    bench: Bench, work: str, path: Path, peers: dict[str, Callable[[], object]], **params: Any
) -> None:
    node = {"type": "load_frames", "path": str(path), **params}
    compare(work, our_seconds(bench, {"source": node}), peers)


def pictures(bench: Bench, _: Workload) -> None:
    cv2.setNumThreads(1)
    video = make_video(bench, "1280x720")
    decode = ["ffmpeg", "-v", "error", "-threads", "1", "-i", str(video), "-f", "null", "-"]
    compare_source(bench, "H.264", video, {"OpenCV": lambda: sum(1 for _ in video_frames(video))})
    compare_source(bench, "H.264", video, {"`ffmpeg` alone": lambda: subprocess.check_call(decode)})

    photo = Image.open(ROOT / "examples/data/photos/astronaut.jpg")

    def with_pillow(folder: Path) -> None:
        for path in folder.iterdir():
            np.divide(np.asarray(Image.open(path)), WHITE)

    def with_opencv(folder: Path) -> None:
        for path in folder.iterdir():
            np.divide(np.asarray(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)), WHITE)

    for extension, count in (("jpg", 400), ("png", 100)):
        folder = bench.folder()
        photo.save(folder / f"0.{extension}")
        for i in range(1, count):
            (folder / f"{i}.{extension}").hardlink_to(folder / f"0.{extension}")
        peers = {"Pillow": with_pillow, "OpenCV": with_opencv}
        work = f"{count} .{extension} files"
        compare_source(
            bench, work, folder, {k: partial(v, folder) for k, v in peers.items()}, color=True
        )


def arrays(bench: Bench, _: Workload) -> None:
    grey = np.asarray(Image.open(ROOT / "examples/data/photos/grass.jpg").convert("L"))
    stack = np.stack([np.roll(grey, 7 * i, 1) for i in range(400)])
    path = bench.folder() / "stack"

    def frames(work: str, suffix: str, peer: str, read: Callable[[Path], Any], **more: Any) -> None:
        file = path.with_suffix(suffix)
        compare_source(bench, work, file, {peer: lambda: read(file)}, **more)
        file.unlink()

    def scaled(values: Array, white: float = 255) -> Array:
        return np.divide(values, np.float32(white), dtype=np.float32, order="C")

    tifffile.imwrite(path.with_suffix(".tif"), stack.astype("u2") * 257)
    frames("TIFF stack", ".tif", "tifffile", lambda f: scaled(tifffile.imread(f), 65535))
    np.save(path, stack)
    frames(".npy", ".npy", "NumPy", lambda f: scaled(np.load(f)))
    np.savez_compressed(path, stack)
    frames(".npz", ".npz", "NumPy", lambda f: scaled(np.load(f)["arr_0"]))
    scipy.io.savemat(path.with_suffix(".mat"), {"A": stack.T}, do_compression=True)
    frames("MAT 7", ".mat", "SciPy", lambda f: scaled(scipy.io.loadmat(f)["A"].transpose(2, 0, 1)))
    with h5py.File(path.with_suffix(".mat"), "w") as file:
        file.create_dataset("A", data=stack, compression="gzip", chunks=(1, 128, 512))
    frames("MAT 7.3", ".mat", "h5py", lambda f: scaled(h5py.File(f)["A"][:].transpose(0, 2, 1)))

    def raw(name: str, values: Array, read: Callable[[Array], Array], **more: Any) -> None:
        values.tofile(path.with_suffix(".bin"))

        def peer(file: Path) -> Array:
            return read(np.fromfile(file, values.dtype))

        frames(f"`{name}`", ".bin", "NumPy", peer, format=name, **more)

    flat = stack.ravel()
    raw(
        "chunks",
        flat[: 56 << 20].astype(">f4"),
        lambda v: v.reshape(-1, 128, 128).transpose(0, 2, 1).astype(np.float32, order="C"),
    )
    raw("van_hateren", flat[: 96 << 20].astype(">u2"), lambda v: scaled(v, 65535))
    small = np.resize(flat, (60_000, 3072))
    raw("tiny", small, lambda v: scaled(v.reshape(-1, 3, 32, 32).transpose(0, 3, 2, 1)), color=True)
    raw(
        "cifar",
        np.pad(small, ((0, 0), (1, 0))),
        lambda v: scaled(v.reshape(-1, 3073)[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)),
        color=True,
    )

    vectors = flat.reshape(-1, 128)
    length = np.broadcast_to(np.array([128, 0, 0, 0], "u1"), (len(vectors), 4))
    np.hstack([length, vectors]).tofile(path.with_suffix(".bvecs"))

    def bvecs(file: Path) -> Array:
        return np.fromfile(file, "u1").reshape(-1, 132)[:, 4:].astype(np.float32)

    frames(".bvecs", ".bvecs", "NumPy", bvecs, type="load_vectors")
    np.savetxt(path.with_suffix(".csv"), vectors[:50_000] / 255, "%.6f", ",")
    read_csv = partial(pd.read_csv, header=None, dtype=np.float32)
    frames(".csv", ".csv", "pandas", read_csv, type="load_vectors")
