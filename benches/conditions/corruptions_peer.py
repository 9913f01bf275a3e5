"""Times imagecorruptions for the conditions benchmark, on the raw images in the file `photos`.

Each line of standard input is answered with seconds. `NAME SEVERITY` changes every image, and leaves
them in the file `changed`. `sweep N` runs ImageNet-C on N images through ResNet-18, in the quickest of
the ways that a user would write it.
"""

import os
import sys
import time

import cv2
import numpy as np
import timm
import torch
from imagecorruptions import corrupt, get_corruption_names
from torch.utils.data import DataLoader

PHOTOS = np.fromfile("photos", np.uint8).reshape(-1, 224, 224, 3)


def changed(cases: list[tuple[int, int, str]]) -> torch.Tensor:
    images = [corrupt(PHOTOS[at], severity, name) for at, severity, name in cases]
    return torch.from_numpy(np.stack(images))


def sweep(images: int, workers: int) -> float:
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    model = model.to(memory_format=torch.channels_last)
    mean, std = (torch.tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))
    names = get_corruption_names()
    cases = [
        (at, own, name) for at in range(images) for name in names for own in range(1, 6)
    ]
    started = time.perf_counter()
    with torch.inference_mode():
        for batch in DataLoader(cases, 16, num_workers=workers, collate_fn=changed):
            model(((batch / 255 - mean) / std).permute(0, 3, 1, 2)).argmax(1)
    return time.perf_counter() - started


def main() -> None:
    cv2.setNumThreads(1)
    for line in sys.stdin:
        name, number = line.split()
        if name == "sweep":
            workers = (0, 1, len(os.sched_getaffinity(0)))
            print(min(sweep(int(number), own) for own in workers), flush=True)
            continue
        # Compiling is not timed.
        corrupt(PHOTOS[0], int(number), name)
        started = time.perf_counter()
        images = [corrupt(photo, int(number), name) for photo in PHOTOS]
        seconds = time.perf_counter() - started
        np.stack(images).tofile("changed")
        print(seconds, flush=True)


if __name__ == "__main__":
    main()
