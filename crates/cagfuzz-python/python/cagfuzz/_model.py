"""A user's model as the native part calls it: bytes in, and logits out."""

import json
import math
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from . import _native
from ._native import CagfuzzError
from ._pixels import Floats, is_a, to_numpy
from ._runners import Keras, Onnx, Runner, Shape, scores_in

PLAIN = {"mean": [0.0], "std": [1.0], "bgr": False}
# A batch holds about this many values, unless `batch_size` says otherwise.
BATCH_VALUES = 16 * 3 * 224 * 224
TINY = float(np.finfo(np.float32).tiny)


def runner_of(model: Any, cleanup: ExitStack) -> Runner:
    if isinstance(model, Path):
        if model.suffix.lower() != ".onnx":
            raise CagfuzzError(
                f"{model}: the only files that are read here end in .onnx. Load the model "
                "with its own library and give that, or use the `cagfuzz` command"
            )
        if not model.is_file():
            raise CagfuzzError(f"{model}: there is no such file")
        import onnxruntime

        return Onnx(onnxruntime.InferenceSession(model), model)
    if is_a(model, "onnxruntime", "InferenceSession"):
        return Onnx(model)
    # On its torch backend, a Keras model is a torch module too.
    if hasattr(model, "predict_on_batch"):
        return Keras(model)
    if is_a(model, "torch.export", "ExportedProgram"):
        model = model.module()
    if is_a(model, "torch.nn", "Module"):
        from ._torch import Torch

        return Torch(model, cleanup)
    if callable(model):
        return Runner(model)
    raise CagfuzzError(
        "a model is a torch module, a Keras model, an ONNX file or session, or a "
        f"function of NumPy arrays, and this is a {type(model).__name__}"
    )


def stated_by(runner: Runner, is_needed: bool) -> dict[str, Any]:
    """What its config files say. Where the user has said how to normalise, bad ones are passed over."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            folder = runner.config(Path(scratch))
            return json.loads(_native.config(folder)) if folder else {}
        except CagfuzzError as error:
            if is_needed:
                raise CagfuzzError(
                    f"{error}; give `mean` and `std` to do without it"
                ) from None
            return {}


class Model:
    def __init__(
        self,
        runner: Any,
        shape: Shape,
        stated: dict[str, Any],
        given: dict[str, Any],
        batch_size: int | None,
    ) -> None:
        self.runner = runner
        self.shape, self.output, self.kind = shape, given["output"], given["scores"]
        self.batch = batch_size or max(1, min(256, BATCH_VALUES // int(np.prod(shape))))
        normalization = (
            PLAIN if given["normalizes"] else stated.get("normalization", PLAIN)
        )
        probes = np.random.default_rng(0).random((4, *shape[1:], shape[0]), np.float32)
        probes[1], probes[2], probes[3] = 0, 1, probes[3].round()
        probes = normalized(probes, normalization)

        def probed() -> Floats:
            return np.concatenate(
                [
                    to_numpy(self.scores(runner(own), own))
                    for own in self.batches(probes.copy())
                ]
            )

        def gives_the_same() -> bool:
            return np.allclose(
                scores,
                probed(),
                0.01,
                0.01 * np.nan_to_num(abs(scores), posinf=0).max(),
                True,
            )

        with runner.guard():
            scores = probed()
            is_steady = gives_the_same()
        if not is_steady:
            raise CagfuzzError(
                "the model gives other scores each time, as with dropout; put it in evaluation mode before you export or wrap it"
            )
        self.kind = self.kind or kind_of(scores)
        classes, names = max(2, scores.shape[1]), stated.get("names", [])
        is_torch = hasattr(runner, "tapped")
        if is_torch and shape[0] > 1:
            runner.try_channels_last(gives_the_same)
        self.description = json.dumps(
            {
                "shape": shape,
                "classes": classes,
                "identity": f"{runner.identity()} {known_by(scores)} {self.output} {self.kind}",
                "resize": stated.get("resize"),
                "normalization": normalization,
                "names": names if len(names) == classes else [],
                "layers": self.runner.layers(probes[:1]) if is_torch else [],
                "has_gradients": is_torch
                and self.runner.has_gradients(probes[:1], self.logits_of),
            }
        )

    def batches(self, images: Floats) -> Iterator[Floats]:
        return (
            images[at : at + self.batch] for at in range(0, len(images), self.batch)
        )

    def scores(self, outputs: Any, images: Floats) -> Any:
        scores = scores_in(outputs, self.output)
        if not is_a(scores, "torch", "Tensor"):
            scores = np.asarray(scores)
        is_float = "float" in str(scores.dtype)
        shape = tuple(scores.shape)
        if (
            not is_float
            or shape[:1] != images.shape[:1]
            or sum(side > 1 for side in shape[1:]) > 1
        ):
            raise CagfuzzError(
                f"for images of shape {images.shape}, the model must give floats of shape "
                f"({len(images)}, classes), and it gave {scores.dtype} of shape {shape}"
            )
        return scores.reshape(len(images), -1)

    def logits_of(self, outputs: Any, images: Floats) -> Any:
        """A tensor stays one, so that gradients pass through."""
        scores = self.scores(outputs, images)
        is_tensor = is_a(scores, "torch", "Tensor")
        scores = scores.float() if is_tensor else scores.astype(np.float32)

        def log(values: Any) -> Any:
            return (
                values.clamp(min=TINY).log() if is_tensor else np.log(values.clip(TINY))
            )

        if self.kind in ("probabilities", "sigmoids"):
            if ((scores < 0) | (scores > 1.001)).any():
                raise CagfuzzError(
                    f"the model's scores were taken for {self.kind}, and some are not "
                    'from 0 to 1; give `scores="logits"`'
                )
            is_odds = self.kind == "sigmoids" or scores.shape[1] == 1
            scores = log(scores) - log(1 - scores) if is_odds else log(scores)
        elif self.kind == "log-probabilities":
            scores = scores.clip(math.log(TINY))
        if scores.shape[1] == 1:
            scores = scores[:, [0, 0]]
            scores[:, 0] = 0
        return scores

    def images(self, raw: bytes, kind: type, normalization: str) -> Floats:
        channels, height, width = self.shape
        values: Any = np.frombuffer(raw, kind).reshape(-1, height, width, channels)
        pixels = np.divide(values, 255 if kind is np.uint8 else 1, dtype=np.float32)
        return normalized(pixels, json.loads(normalization))

    def logits(self, raw: bytes, normalization: str) -> bytes:
        batches = self.batches(self.images(raw, np.uint8, normalization))
        return b"".join(
            to_numpy(self.logits_of(self.runner(own), own)).tobytes() for own in batches
        )

    def tapped(self, raw: bytes, normalization: str) -> tuple[bytes, ...]:
        parts: tuple[list[bytes], ...] = [], [], []
        for images in self.batches(self.images(raw, np.uint8, normalization)):
            outputs, neurons, extremes = self.runner.tapped(images)
            for part, own in zip(
                parts, (self.logits_of(outputs, images), neurons, extremes)
            ):
                part.append(to_numpy(own).tobytes())
        return tuple(b"".join(part) for part in parts)

    def recorded(
        self, raw: bytes, normalization: str
    ) -> tuple[bytes, Callable[[bytes], bytes]]:
        """Logits, and a function from their cotangent to the pixels' gradient."""
        batches = list(self.batches(self.images(raw, np.float32, normalization)))
        # Only one batch's graph is kept in memory. The others are run again.
        first, kept = self.runner.recorded(batches[0], self.logits_of)
        logits = [
            first,
            *(self.logits_of(self.runner(own), own) for own in batches[1:]),
        ]
        own = json.loads(normalization)

        def backward(cotangent: bytes) -> bytes:
            weights = np.frombuffer(cotangent, np.float32).reshape(-1, first.shape[1])
            slopes = [
                (self.runner.recorded(images, self.logits_of)[1] if at else kept)(part)
                for at, (images, part) in enumerate(zip(batches, self.batches(weights)))
            ]
            by_pixel = (
                np.concatenate(slopes) / np.array(own["std"], np.float32)[:, None, None]
            )
            return (
                (by_pixel[:, ::-1] if own["bgr"] else by_pixel)
                .transpose(0, 2, 3, 1)
                .tobytes()
            )

        return b"".join(to_numpy(part).tobytes() for part in logits), backward


def normalized(pixels: Floats, normalization: dict[str, Any]) -> Floats:
    """From (N, H, W, C), which it may overwrite, to a view of (N, C, H, W)."""
    if normalization["bgr"]:
        pixels = pixels[..., ::-1].copy()
    if normalization != PLAIN:
        # NumPy is slow along an axis of 3, so whole rows are taken.
        rows = pixels.reshape(-1, pixels[0, 0].size)
        mean, std = (
            np.array(normalization[key], np.float32) for key in ("mean", "std")
        )
        rows -= np.tile(mean, rows.shape[1] // len(mean))
        rows /= np.tile(std, rows.shape[1] // len(std))
    if pixels.shape[3] == 1:
        # Transposed, its strides would tell torch that its channel is last.
        return pixels.reshape(len(pixels), 1, *pixels.shape[1:3])
    return pixels.transpose(0, 3, 1, 2)


def kind_of(scores: Floats) -> str:
    def sums_to_one(rows: Floats) -> bool:
        return bool(np.allclose(rows.sum(1), 1, atol=0.01))

    if ((scores >= 0) & (scores <= 1)).all() and (
        scores.shape[1] == 1 or sums_to_one(scores)
    ):
        return "probabilities"
    if scores.shape[1] > 1 and (scores <= 0).all() and sums_to_one(np.exp(scores)):
        return "log-probabilities"
    return "logits"


def known_by(scores: Floats) -> str:
    """Weights do not show all of a model. Few and coarse figures keep the last bits from mattering."""
    figures = np.stack([scores.max(1), scores.min(1), abs(scores[:, 0])]).clip(
        -6e4, 6e4
    )
    return figures.astype(np.float16).tobytes().hex()
