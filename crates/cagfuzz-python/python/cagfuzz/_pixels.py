"""Images as users have them, made 8-bit and ordered by row, column and channel."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import CagfuzzError

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
CHANNELS = (1, 3)
# Resizing with a bicubic filter overshoots a little.
SLACK = 0.02


def is_a(value: object, module: str, name: str) -> bool:
    """Needs no import: what was never imported has no instances."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def to_numpy(value: Any) -> NDArray[Any]:
    if is_a(value, "torch", "Tensor"):
        value = value.detach().cpu()
        return np.asarray(value.float() if value.is_floating_point() else value)
    return np.asarray(value)


def to_bytes(values: NDArray[Any]) -> Bytes:
    if values.dtype == np.uint8:
        return values
    if values.dtype == bool:
        return values * np.uint8(255)
    if values.dtype.kind not in "fiu":
        raise CagfuzzError(f"an image holds uint8 or floats, not {values.dtype}")
    is_float, low, high = values.dtype.kind == "f", values.min(), values.max()
    if is_float and -SLACK <= low and high <= 1 + SLACK:
        return np.rint(values.clip(0, 1) * 255).astype(np.uint8)
    if 0 <= low and (not is_float or (values == values.round()).all()) and high <= 255:
        return values.astype(np.uint8)
    raise CagfuzzError(
        "an image has floats from 0 to 1, or whole numbers from 0 to 255, and this one "
        f"has {values.dtype} from {low:g} to {high:g}. Scale it so, leave any normalisation out of "
        "the data, and give it as `mean` and `std`"
    )


def has_channels_first(image: Any, shape: tuple[int, ...]) -> bool:
    """Where both ends could be channels, a tensor follows torch, and an array Pillow."""
    first = len(shape) == 3 and shape[0] in CHANNELS
    return first and (shape[2] not in CHANNELS or is_a(image, "torch", "Tensor"))


def to_image(image: Any) -> Bytes:
    if is_a(image, "PIL.Image", "Image") and not image.mode.startswith(("I", "F")):
        image = image.convert("L" if image.mode in ("1", "L", "LA") else "RGB")
    values = to_numpy(image)
    if has_channels_first(image, values.shape):
        values = values.transpose(1, 2, 0)
    elif values.ndim == 2:
        values = values[..., None]
    if values.ndim != 3 or values.shape[2] not in CHANNELS or not values.size:
        raise CagfuzzError(
            "an image has the shape (H, W), (H, W, C) or (C, H, W), with 1 or 3 "
            f"channels, and this {type(image).__name__} has {to_numpy(image).shape}"
        )
    return to_bytes(values)


def sides(image: Bytes) -> tuple[int, int, int]:
    return image.shape[2], image.shape[0], image.shape[1]
