"""A user's detector as the native part calls it: one image in, and named tensors out."""

import hashlib
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from ._model import runner_of
from ._native import CagfuzzError
from ._pixels import is_a, to_numpy

LISTS = ("boxes", "scores", "labels")
QUERIES = ("logits", "pred_boxes")
NO_SEGMENTATION = "Only boxes are tested: segmentation is not supported"


class Detector:
    """The native part reads its attributes."""

    def __init__(self, model: Any, cleanup: ExitStack) -> None:
        if is_a(model, "onnxruntime", "InferenceSession"):
            raise CagfuzzError("give an ONNX detector as its file, not as a session")
        self.runner: Any = runner_of(model, cleanup)
        inner = getattr(self.runner, "inner", model)
        config = getattr(inner, "config", None)
        self.has_queries = is_a(config, "transformers", "PretrainedConfig")
        self.is_torchvisions = is_a(inner, "torch.nn", "Module") and any(
            kind.__module__.startswith("torchvision.models.detection")
            for kind in type(inner).__mro__
        )
        code = getattr(getattr(model, "__code__", None), "co_code", b"")
        self.identity = self.runner.identity() or hashlib.sha256(code).hexdigest()
        self.folder: Path | None = None
        self.classes: int | None = None
        self.sigmoids = False
        if config is not None and self.has_queries:
            if not type(inner).__name__.endswith("ForObjectDetection"):
                raise CagfuzzError(
                    f"the data has boxes, and a {type(inner).__name__} is no detector. {NO_SEGMENTATION}"
                )
            scratch = cleanup.enter_context(tempfile.TemporaryDirectory())
            self.folder, self.classes = (
                self.runner.config(Path(scratch)),
                config.num_labels,
            )
            # Those with a softmax have one more logit, for "no object".
            self.sigmoids = config.model_type not in (
                "detr",
                "table-transformer",
                "yolos",
            )

    def run(self, planes: bytes, shape: list[int]) -> list[tuple[str, Any, bytes]]:
        image = np.frombuffer(bytearray(planes), np.float32).reshape(1, *shape)
        outputs = self.runner(image)
        if self.has_queries:
            own = {name: outputs[name][0] for name in QUERIES}
        else:
            own = lists_in(outputs)
        return [
            (name, values.shape, values.tobytes())
            for name, given in own.items()
            for values in [to_numpy(given).astype(np.float32)]
        ]


def lists_in(outputs: Any) -> dict[str, Any]:
    is_listed = isinstance(outputs, Sequence) and len(outputs) == 1
    own = outputs[0] if is_listed else outputs
    if isinstance(own, Mapping) and "masks" in own:
        raise CagfuzzError(
            f"the model gives masks. {NO_SEGMENTATION}; to test its boxes, leave the masks out"
        )
    if not (is_listed and isinstance(own, Mapping) and set(LISTS) <= set(own)):
        found = (
            list(own)
            if is_listed and isinstance(own, Mapping)
            else type(outputs).__name__
        )
        raise CagfuzzError(
            "the data has boxes, so the model must return a list with a dict of `boxes`, "
            f"`scores` and `labels` for each image, and it returned {found}"
        )
    boxes, scores, labels = (to_numpy(own[name]) for name in LISTS)
    count = scores.size
    if (
        (boxes.size or count)
        and boxes.shape != (count, 4)
        or labels.size != count
        or any(part.dtype.kind not in "fiu" for part in (boxes, scores, labels))
    ):
        raise CagfuzzError(
            "a detector gives numbers: boxes of shape (N, 4), and N scores and labels. These are "
            + ", ".join(
                f"{part.dtype} of shape {part.shape}"
                for part in (boxes, scores, labels)
            )
        )
    return dict(zip(LISTS, (boxes, scores, labels)))
