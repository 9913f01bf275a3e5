"""A sweep through Python, beside the model alone and a user's own loop.

`python benches/python/sweep.py FOLDER`, where the folder holds `imagenet/`. It needs the wheel,
PyTorch, timm and imagecorruptions-imaug. Each side's best of two rounds counts.
"""

import csv
import sys
import time
from collections.abc import Callable
from pathlib import Path

import cagfuzz
import numpy as np
import timm
import torch
from imagecorruptions import corrupt
from PIL import Image, ImageOps

PHOTOS, BATCH = 20, 16


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def main() -> None:
    folder = Path(sys.argv[1]) / "imagenet"
    rows = list(csv.DictReader((folder / "labels.csv").read_text().splitlines()))[
        :PHOTOS
    ]
    photos = np.stack(
        [
            ImageOps.fit(Image.open(folder / own["path"]).convert("RGB"), (224, 224))
            for own in rows
        ]
    )
    labels = [int(own["label"]) for own in rows]
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    mean, std = (torch.tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))
    batches: list[int] = []
    model.register_forward_pre_hook(lambda _, given: batches.append(len(given[0])))
    cases = [
        (own, level, name)
        for own in photos
        for name in cagfuzz.condition_names("imagenet-c")
        for level in range(1, 6)
    ]

    def sweep() -> None:
        batches.clear()
        cagfuzz.sweep(model, (photos, labels), conditions="imagenet-c", progress=False)

    def alone() -> None:
        images = torch.rand(BATCH, 224, 224, 3).permute(0, 3, 1, 2)
        for size in batches.copy():
            model(images[:size])

    def own_loop() -> None:
        for start in range(0, len(cases), BATCH):
            images = torch.from_numpy(
                np.stack([corrupt(*own) for own in cases[start : start + BATCH]])
            )
            model(((images / 255 - mean) / std).permute(0, 3, 1, 2)).argmax(1)

    with torch.no_grad():
        rounds = [[seconds(own) for own in (sweep, alone, own_loop)] for _ in range(2)]
    ours, bare, theirs = np.min(rounds, 0)
    print(
        f"A sweep of {PHOTOS} photographs takes {ours:.1f} s: {ours / bare:.2f} times the model alone."
    )
    print(f"It is {theirs / ours:.2f} times as fast as a loop with imagecorruptions.")


if __name__ == "__main__":
    main()
