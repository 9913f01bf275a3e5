"""Judges Fashion-MNIST models for the hardening benchmark, with Pillow and ONNX Runtime alone.

Arguments: the folder of the IDX files, and ONNX files. For each it prints the accuracy on the test set,
and how many of test images 5,000 to 5,999 are right under all 27 turns and shifts.
"""

import gzip
import sys
from itertools import product
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

JUDGED = slice(5000, 6000)
MOVES = list(product((-10, 0, 10), (-2, 0, 2), (-2, 0, 2)))


def read(path: Path, header: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes())[header:], np.uint8)


def answers(model: str, images: np.ndarray) -> np.ndarray:
    session = onnxruntime.InferenceSession(model)
    name = session.get_inputs()[0].name
    pixels = images.reshape(-1, 1, 1, 28, 28).astype(np.float32) / 255
    return np.array([session.run(None, {name: own})[0].argmax() for own in pixels])


def main() -> None:
    folder = Path(sys.argv[1])
    images = read(folder / "t10k-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    labels = read(folder / "t10k-labels-idx1-ubyte.gz", 8)
    moved = np.stack(
        [
            Image.fromarray(image).rotate(
                turn, Image.Resampling.BILINEAR, translate=(across, down)
            )
            for image in images[JUDGED]
            for turn, across, down in MOVES
        ]
    )
    for model in sys.argv[2:]:
        clean = (answers(model, images) == labels).mean()
        right = answers(model, moved).reshape(-1, len(MOVES)) == labels[JUDGED, None]
        print(f"| {Path(model).stem} | {clean:.2%} | {right.all(1).sum()} |")


if __name__ == "__main__":
    main()
