"""Sets our reading of YOLO's exports beside that of the packages that make them.

`python benches/detection/yolo_peer.py CAGFUZZ FOLDER`, where the folder holds `coco/`.
It needs ultralytics, yolov5, onnxscript, onnxruntime and pycocotools. The weights are random, so each
model's own first detections stand in for objects.
"""

import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ.update(
    YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLOv5_AUTOINSTALL="false"
)

import cv2
import onnxruntime
import torch
import yolov5
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from ultralytics import YOLO
from ultralytics.data.augment import LetterBox
from ultralytics.utils import nms, ops
from yolov5.export import export_onnx
from yolov5.models.yolo import DetectionModel
from yolov5.utils.general import non_max_suppression

SIDE, IMAGES = 640, 6
command, photos = (
    Path(sys.argv[1]).resolve(),
    Path(sys.argv[2]).resolve() / "coco/images",
)


def pixels(image: Any) -> torch.Tensor:
    boxed = LetterBox(SIDE)(image=image)[..., ::-1].copy()
    return torch.from_numpy(boxed).permute(2, 0, 1)[None] / 255


def liven(model: torch.nn.Module) -> None:
    """Fresh statistics keep the signal from dying out, so that scores do not tie."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        model.train()(torch.cat([pixels(image) for image in images]))
    model.eval()


def compare(file: str, suppress: Callable[[torch.Tensor], Any]) -> None:
    session, found, listed = onnxruntime.InferenceSession(file), [], []
    for id, image in enumerate(images):
        [raw] = session.run(None, {"images": pixels(image).numpy()})
        [rows] = suppress(torch.from_numpy(raw))
        ops.scale_boxes((SIDE, SIDE), rows[:, :4], image.shape)
        listed.append({"id": id, "file_name": f"{id}.png"})
        for a, b, c, d, score, label in rows.tolist():
            found.append(
                {
                    "image_id": id,
                    "category_id": int(label),
                    "score": score,
                    "bbox": [a, b, c - a, d - b],
                }
            )
    objects = [
        {**own, "id": at, "iscrowd": 0, "area": own["bbox"][2] * own["bbox"][3]}
        for at, own in enumerate(found[::2], 1)
    ]
    categories = [{"id": at, "name": str(at)} for at in range(80)]
    Path("truth.json").write_text(
        json.dumps(
            {
                "info": {},
                "images": listed,
                "annotations": objects,
                "categories": categories,
            }
        )
    )
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO("truth.json")
        peer = COCOeval(truth, truth.loadRes(found), "bbox")
        peer.evaluate()
        peer.accumulate()
        peer.summarize()
    words = [str(command), "check", "--json", "--model", file, "--data", "truth.json"]
    ours = json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=False).stdout)
    print(
        f"{file}: mAP {ours['map']:.4f}, and theirs {peer.stats[0]:.4f}, on {len(objects)} objects"
    )


with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
    torch.manual_seed(0)
    images = [cv2.imread(str(path)) for path in sorted(photos.iterdir())[:IMAGES]]
    for id, image in enumerate(images):
        cv2.imwrite(f"{id}.png", image)

    eight = YOLO("yolov8n.yaml")
    liven(eight.model)
    for branch in eight.model.model[-1].cv3:
        branch[-1].bias.data.fill_(-6)
    file = eight.export(format="onnx", imgsz=SIDE, simplify=False)
    compare(
        file, lambda raw: nms.non_max_suppression(raw, 0.001, 0.7, multi_label=True)
    )

    five = DetectionModel(Path(yolov5.__file__).parent / "models/yolov5n.yaml")
    liven(five)
    five.model[-1].export = True
    file, _ = export_onnx(five, pixels(images[0]), Path("yolov5n"), 18, False, False)
    compare(
        str(file), lambda raw: non_max_suppression(raw, 0.001, 0.6, multi_label=True)
    )
