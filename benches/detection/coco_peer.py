"""Prints the seconds that pycocotools takes to score the images in a file, and its figures."""

import contextlib
import json
import sys
import time
from pathlib import Path
from typing import Any

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def row(image: int, own: dict[str, Any]) -> dict[str, Any]:
    left, top, right, bottom = own["rect"]
    box = [left, top, right - left, bottom - top]
    return {**own, "image_id": image, "category_id": own["class"], "bbox": box}


images = json.loads(Path(sys.argv[1]).read_text())
objects = [
    row(at, own) for at, (truth, _) in enumerate(images) for own in truth["objects"]
]
with contextlib.redirect_stdout(sys.stderr):
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": at} for at in range(len(images))],
        "categories": [{"id": at} for at in range(80)],
        "annotations": [
            {**own, "id": at, "iscrowd": own["crowd"]}
            for at, own in enumerate(objects, 1)
        ],
    }
    truth.createIndex()
    found = truth.loadRes(
        [row(at, own) for at, (_, each) in enumerate(images) for own in each]
    )
    peer = COCOeval(truth, found, "bbox")
    started = time.perf_counter()
    peer.evaluate()
    peer.accumulate()
    seconds = time.perf_counter() - started
    peer.summarize()
print([seconds, *peer.stats[[0, 1, 3, 4, 5]].tolist()])
