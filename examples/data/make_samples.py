"""Remakes the sample photos and pan.mp4 beside this script.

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
WIDTH, HEIGHT = 320, 240
FRAMES_PER_SHOT = 16


def pan(photo: NDArray[np.uint8], backwards: bool) -> Iterator[bytes]:
    """Slides a window along one of the photo's diagonals, in whole pixels so that nothing blurs."""
    for t in np.linspace(0, 1, FRAMES_PER_SHOT):
        top = round(t * (photo.shape[0] - HEIGHT))
        left = round((1 - t if backwards else t) * (photo.shape[1] - WIDTH))
        yield photo[top : top + HEIGHT, left : left + WIDTH].tobytes()


def main() -> None:
    (HERE / "photos").mkdir(exist_ok=True)
    frames: list[bytes] = []
    for shot, name in enumerate(PHOTOS):
        photo = Image.fromarray(getattr(data, name)())
        photo.save(HERE / "photos" / f"{name}.jpg", quality=95)
        frames.extend(pan(np.asarray(photo.convert("RGB")), backwards=shot % 2 == 1))
    source = f"-f rawvideo -pix_fmt rgb24 -s {WIDTH}x{HEIGHT} -r 12 -i -"
    coding = "-c:v libx264 -preset veryslow -crf 10 -pix_fmt yuv420p -colorspace smpte170m"
    command = f"ffmpeg -v error -y {source} {coding} -movflags +faststart -bitexact".split()
    subprocess.run([*command, HERE / "pan.mp4"], input=b"".join(frames), check=True)


if __name__ == "__main__":
    main()
