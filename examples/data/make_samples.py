"""Remakes the sample photos, their tiles, the movies and noisy.png beside this script.

Needs scikit-image, whose package holds the photos, and ffmpeg with libx264.
"""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from skimage import data

HERE = Path(__file__).resolve().parent
PHOTOS = ("camera", "astronaut", "grass", "chelsea", "coffee", "gravel")
CLASSES = ("chelsea", "grass", "gravel")
WIDTH, HEIGHT = 320, 240
FRAMES_PER_SHOT = 16
DRIFT_SIZE, DRIFT_FRAMES = (128, 96), 48
TILE, TILE_ROWS, TILE_COLUMNS = 72, 4, 4
KEPT_OUT = 5


def pan(photo: NDArray[np.uint8], backwards: bool) -> Iterator[bytes]:
    """Slides a window along one of the photo's diagonals, in whole pixels so that nothing blurs."""
    for t in np.linspace(0, 1, FRAMES_PER_SHOT):
        top = round(t * (photo.shape[0] - HEIGHT))
        left = round((1 - t if backwards else t) * (photo.shape[1] - WIDTH))
        yield photo[top : top + HEIGHT, left : left + WIDTH].tobytes()


def drift(photo: NDArray[np.uint8], shot: int) -> Iterator[bytes]:
    """Takes a small window around a circle at a pixel a frame, so that things move every way."""
    picture = Image.fromarray(photo)
    for angle in np.linspace(0, 2 * np.pi, DRIFT_FRAMES, endpoint=False):
        radius = DRIFT_FRAMES / (2 * np.pi)
        left, top = 100 + radius * np.cos(angle), 20 + radius * np.sin(angle) * (-1) ** shot
        # At half size, a shift by a fraction of a pixel does not blur.
        yield picture.resize(
            DRIFT_SIZE, box=(2 * left - 120, 2 * top, 2 * left + 136, 2 * top + 192)
        ).tobytes()


def write_movie(name: str, size: tuple[int, int], frames: list[bytes]) -> None:
    source = f"-f rawvideo -pix_fmt rgb24 -s {size[0]}x{size[1]} -r 12 -i -"
    coding = "-c:v libx264 -preset veryslow -crf 10 -pix_fmt yuv420p -colorspace smpte170m"
    command = f"ffmpeg -v error -y {source} {coding} -movflags +faststart -bitexact".split()
    subprocess.run([*command, HERE / name], input=b"".join(frames), check=True)


def write_noisy(photo: NDArray[np.uint8]) -> None:
    clean = photo[40:296, 120:376]
    noisy = clean + np.random.default_rng(0).normal(0, 25, clean.shape)
    Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8)).save(HERE / "noisy.png")


def save_tiles(name: str, photo: Image.Image) -> None:
    """Cuts grey tiles that do not overlap from the photo's middle. One is kept out of its class."""
    left = (photo.width - TILE * TILE_COLUMNS) // 2
    top = (photo.height - TILE * TILE_ROWS) // 2
    for number in range(TILE_ROWS * TILE_COLUMNS):
        x, y = left + TILE * (number % TILE_COLUMNS), top + TILE * (number // TILE_COLUMNS)
        folder, stem = ("unlabelled", name) if number == KEPT_OUT else (f"labelled/{name}", number)
        path = HERE / folder / f"{stem}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        photo.convert("L").crop((x, y, x + TILE, y + TILE)).save(path, quality=85, optimize=True)


def main() -> None:
    (HERE / "photos").mkdir(exist_ok=True)
    frames: list[bytes] = []
    slow: list[bytes] = []
    for shot, name in enumerate(PHOTOS):
        photo = Image.fromarray(getattr(data, name)())
        photo.save(HERE / "photos" / f"{name}.jpg", quality=95)
        if name in CLASSES:
            save_tiles(name, photo)
        frames.extend(pan(np.asarray(photo.convert("RGB")), backwards=shot % 2 == 1))
        if name == "camera":
            write_noisy(np.asarray(photo))
        slow.extend(drift(np.asarray(photo.convert("RGB")), shot))
    write_movie("pan.mp4", (WIDTH, HEIGHT), frames)
    write_movie("drift.mp4", DRIFT_SIZE, slow)


if __name__ == "__main__":
    main()
