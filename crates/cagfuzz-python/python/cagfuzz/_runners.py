"""How each kind of model is called. All take float32 images of (N, C, H, W)."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from ._native import CagfuzzError
from ._pixels import CHANNELS, Floats, to_numpy

Shape = tuple[int, int, int]


class Runner:
    """Any function of NumPy arrays, and the base of the others."""

    shape: Shape | None = None
    channels: int | None = None
    warning: str | None = None

    def __init__(self, model: Callable[..., Any]) -> None:
        self.model = model

    def __call__(self, images: Floats) -> Any:
        return self.model(np.ascontiguousarray(images))

    def config(self, scratch: Path) -> Path | None:
        """A folder with config files as Hugging Face has them, if it has any."""
        return None

    def guard(self) -> AbstractContextManager[None]:
        """Around its first calls."""
        return nullcontext()

    def identity(self) -> str | None:
        """Changes with its weights, where those can be seen."""
        return None


def scores_in(outputs: Any, place: int | None) -> Any:
    """`place` counts from 1."""
    if isinstance(outputs, Mapping):
        if place is None and "logits" in outputs:
            return outputs["logits"]
        outputs = list(outputs.values())
    # A list of tables is a list of outputs, and one of rows is a table.
    elif not isinstance(outputs, tuple) and not (
        isinstance(outputs, list) and outputs and getattr(outputs[0], "ndim", 0) == 2
    ):
        outputs = [outputs]
    if (place is None and len(outputs) != 1) or not 1 <= (place or 1) <= len(outputs):
        raise CagfuzzError(
            f"the model has {len(outputs)} output(s); choose its scores with `output`, from 1"
        )
    return outputs[(place or 1) - 1]


class Declared(Runner):
    """A model that states the sides of its input, the batch's left out. Open ones are not numbers."""

    def declare(self, stated: list[Any]) -> None:
        self.stated, self.is_flat = stated, sum(side != 1 for side in stated) <= 1
        self.channels_last = (
            len(stated) == 3 and stated[0] not in CHANNELS and stated[2] in CHANNELS
        )
        own = [stated[2], *stated[:2]] if self.channels_last else [1, *stated][-3:]
        if self.is_flat or len(own) != 3:
            return
        self.channels = own[0] if own[0] in CHANNELS else None
        if all(isinstance(side, int) for side in own):
            self.shape = (own[0], own[1], own[2])

    def laid_out(self, images: Floats) -> Floats:
        if self.is_flat:
            return images.reshape(
                len(images), *(1 if side == 1 else -1 for side in self.stated)
            )
        if self.channels_last:
            return np.ascontiguousarray(images.transpose(0, 2, 3, 1))
        return np.ascontiguousarray(images[:, 0] if len(self.stated) == 2 else images)


class Keras(Declared):
    def __init__(self, model: Any) -> None:
        self.model: Any = model
        stated = getattr(model, "input_shape", None)
        self.declare(list(stated[1:]) if isinstance(stated, tuple) else [None, None, 3])
        self.channels = self.channels if stated else None

    def __call__(self, images: Floats) -> Any:
        outputs = self.model.predict_on_batch(self.laid_out(images))
        return tuple(outputs) if isinstance(outputs, list) else outputs

    def identity(self) -> str:
        weights = (to_numpy(own).tobytes() for own in self.model.get_weights())
        return hashlib.sha256(b"".join(weights)).hexdigest()


class Onnx(Declared):
    TYPES: Mapping[str, str] = {
        "float": "float32",
        "float16": "float16",
        "double": "float64",
        "uint8": "uint8",
    }

    def __init__(self, session: Any, file: Path | None = None) -> None:
        self.session, self.file, inputs = session, file, session.get_inputs()
        kind = self.TYPES.get(inputs[0].type.removeprefix("tensor(").removesuffix(")"))
        if len(inputs) != 1 or kind is None:
            taken = ", ".join(f"{own.name} ({own.type})" for own in inputs)
            raise CagfuzzError(
                f"a classifier takes one tensor of floats or bytes, and this takes {taken}"
            )
        self.input, self.kind = inputs[0], kind
        self.declare(self.input.shape[1:])

    def __call__(self, images: Floats) -> Any:
        laid_out = self.laid_out(images)
        values = (np.rint(laid_out * 255) if self.kind == "uint8" else laid_out).astype(
            self.kind, copy=False
        )
        stated = self.input.shape[0]
        batch = stated if isinstance(stated, int) else len(values)
        # A fixed batch is filled up with copies.
        padded = np.resize(
            values, (len(values) + -len(values) % batch, *values.shape[1:])
        )
        parts = [
            self.session.run(None, {self.input.name: padded[start : start + batch]})
            for start in range(0, len(padded), batch)
        ]
        names = [own.name for own in self.session.get_outputs()]
        return {
            name: np.concatenate(own)[: len(values)]
            for name, own in zip(names, zip(*parts))
        }

    def config(self, scratch: Path) -> Path | None:
        return self.file.parent if self.file else None

    def identity(self) -> str | None:
        return hashlib.sha256(self.file.read_bytes()).hexdigest() if self.file else None
