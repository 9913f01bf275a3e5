"""The general AEG's networks on the user's PyTorch. `cagfuzz-aeg` defines them."""

import json
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from . import _native

LEAK, STRIDE, BUSY, LEAST_BUSY = 0.2, 4, 0.2, 0.1
PIXELS_AT_ONCE = 1 << 17


@cache
def weights() -> dict[str, Tensor]:
    file = _native.general_aeg()
    start = 8 + int.from_bytes(file[:8], "little")
    with torch.inference_mode(False):
        return {
            name: torch.tensor(
                np.frombuffer(file[start:][slice(*own["data_offsets"])], "<f4").reshape(
                    own["shape"]
                )
            )
            for name, own in json.loads(file[8:start]).items()
            if name != "__metadata__"
        }


def through(direction: str, layers: list[str], x: Tensor) -> Tensor:
    for depth, name in enumerate(layers):
        weight, bias = (
            weights()[f"{direction}.{name}.{part}"] for part in ("weight", "bias")
        )
        convolve = (
            functional.conv_transpose2d if name.startswith("up") else functional.conv2d
        )
        x = functional.leaky_relu(x, LEAK) if depth else x
        x = convolve(x, weight, bias, 2 if weight.shape[2] == 4 else 1, 1)
    return x


def encode(direction: str, images: Tensor) -> Tensor:
    padding = [0, -images.shape[3] % STRIDE, 0, -images.shape[2] % STRIDE]
    padded = functional.pad(2 * images - 1, padding, "replicate")
    latent = through(direction, ["stem", "down1", "down2", "bottleneck"], padded)
    return latent * (latent.square().mean(1, keepdim=True) + 1e-6).rsqrt()


def decode(direction: str, latent: Tensor, like: Tensor) -> Tensor:
    padded = through(direction, ["up1", "up2", "head"], latent)
    return padded[..., : like.shape[2], : like.shape[3]] / 4 + 0.5


def mutants(seeds: Tensor, genomes: Tensor, scale: float, spares_flat: bool) -> Tensor:
    there = decode("a_to_b", encode("a_to_b", seeds.expand(-1, 3, -1, -1)), seeds)
    latent = encode("b_to_a", there)
    offsets = (genomes @ (scale * weights()["whitening"])).permute(0, 3, 1, 2)
    moved = latent + functional.interpolate(offsets, latent.shape[2:], mode="bilinear")
    change = decode("b_to_a", moved, seeds) - decode("b_to_a", latent, seeds)
    if seeds.shape[1] == 1:
        change = change.mean(1, keepdim=True)
    if spares_flat:
        span = functional.max_pool2d(seeds, 5, 1, 2) + functional.max_pool2d(
            -seeds, 5, 1, 2
        )
        change = change * (span.amax(1, keepdim=True) / BUSY).clamp(LEAST_BUSY, 1)
    return (seeds + change).clamp(0, 1).permute(0, 2, 3, 1)


def run(
    seeds: bytes,
    sides: list[int],
    genomes: bytes,
    grid: list[int],
    scale: float,
    spares_flat: bool,
    slopes: bytes | None,
) -> bytes:
    """The mutants or, given the `slopes` of their pixels, those of the genomes."""

    def chunks(raw: bytes, kind: type, shape: list[int]) -> tuple[Tensor, ...]:
        values = torch.tensor(np.frombuffer(raw, kind)).view(-1, *shape)
        return values.split(max(1, PIXELS_AT_ONCE // (sides[0] * sides[1])))

    results = []
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
    ):
        by_pixel = chunks(slopes, np.float32, sides) if slopes else ()
        for at, (images, genes) in enumerate(
            zip(chunks(seeds, np.uint8, sides), chunks(genomes, np.float32, grid))
        ):
            genes = genes.clone().requires_grad_(bool(slopes))
            result = mutants(
                images.permute(0, 3, 1, 2) / 255, genes, scale, spares_flat
            )
            if slopes:
                result = torch.autograd.grad(result, genes, by_pixel[at])[0]
            results.append(result.numpy().tobytes())
    return b"".join(results)
