"""The conditions on their own, and a user's functions as conditions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import _native
from ._pixels import Bytes, has_channels_first, sides, to_image, to_numpy


def condition_names(among: str = "all") -> list[str]:
    """The conditions of a set, such as `weather` or `imagenet-c`."""
    return _native.condition_names(among)


def corrupt(
    image: Any,
    severity: float = 1,
    corruption_name: str = "gaussian_noise",
    *,
    seed: int = 0,
) -> Bytes:
    """One image under one condition, as uint8 of the same shape.

    The arguments are the first three of `imagecorruptions.corrupt`. The same image and `seed`
    always give the same pixels, which are those of a sweep with that seed.
    """
    given, pixels = np.shape(image), to_image(image)
    raw = _native.corrupt(
        pixels.tobytes(), sides(pixels), corruption_name, severity, seed
    )
    changed = np.frombuffer(bytearray(raw), np.uint8).reshape(pixels.shape)
    if has_channels_first(image, given):
        return changed.transpose(2, 0, 1)
    return changed[..., 0] if len(given) == 2 and pixels.shape[2] == 1 else changed


def as_condition(function: Callable[..., Any]) -> Callable[..., bytes]:
    def apply(raw: bytes, shape: list[int], severity: float, seed: int) -> bytes:
        image = np.frombuffer(bytearray(raw), np.uint8).reshape(shape)
        changed = to_numpy(function(image, severity, np.random.default_rng(seed)))
        if changed.shape != image.shape or changed.dtype != np.uint8:
            raise _native.CagfuzzError(
                f"a condition must return uint8 of shape {image.shape}, and "
                f"{function!r} returned {changed.dtype} of shape {changed.shape}"
            )
        return changed.tobytes()

    return apply
