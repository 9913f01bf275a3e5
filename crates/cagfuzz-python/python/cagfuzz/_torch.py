"""A torch module: gradients through autograd, and coverage through hooks."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_map

from ._native import CagfuzzError
from ._pixels import Floats, is_a, to_numpy
from ._runners import Runner
from ._taps import LAYERS, Taps

Reading = Callable[[Any, Floats], Any]
PREPROCESSOR = "preprocessor_config.json"


def is_transformers(model: torch.nn.Module) -> bool:
    return is_a(model.__dict__.get("config"), "transformers", "PretrainedConfig")


class Torch(Runner):
    def __init__(self, model: torch.nn.Module, cleanup: ExitStack) -> None:
        self.model: Any = model
        # What a compiler or a parallel wrapper holds has the config, and takes hooks.
        self.inner: Any = getattr(model, "_orig_mod", model)
        if isinstance(
            self.inner,
            (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel),
        ):
            self.inner = self.inner.module
        self.fixed_batch, self.layout = None, torch.contiguous_format
        if isinstance(model, torch.fx.GraphModule):
            inputs = [
                own.meta.get("val") for own in model.graph.find_nodes(op="placeholder")
            ]
            sides = [
                own if isinstance(own, int) else None
                for own in getattr(inputs[0], "shape", [None])
            ]
            self.fixed_batch = sides[0]
            if len(sides) == 4 and sides[1] and sides[2] and sides[3]:
                self.shape = sides[1], sides[2], sides[3]
        floats = (
            own
            for own in model.state_dict().values()
            if torch.is_tensor(own) and own.is_floating_point()
        )
        like = next(floats, torch.zeros(0))
        self.device, self.dtype = like.device, like.dtype
        # Not `eval`, which exports refuse, and which may merge an adapter's weights.
        for module in model.modules():
            if getattr(module, "training", False):
                cleanup.callback(setattr, module, "training", True)
                module.training = False

    @contextmanager
    def guard(self) -> Iterator[None]:
        """An export or a trace keeps the mode that it was made in, whatever its flags say."""
        saved = [(own, own.clone()) for own in self.model.buffers()]
        try:
            yield
        finally:
            changed = [
                (own, old)
                for own, old in saved
                if not torch.allclose(own, old, 0, 0, True)
            ]
            for own, old in changed:
                own.data.copy_(old)
        if changed:
            raise CagfuzzError(
                "the model changes its own statistics as it runs; call `eval()` before you export or trace it"
            )

    def tensor(self, images: Floats) -> torch.Tensor:
        pixels = torch.from_numpy(images).contiguous(memory_format=self.layout)
        return pixels.to(self.device, self.dtype)

    def try_channels_last(self, gives_the_same: Callable[[], bool]) -> None:
        """Convolutions on a processor are quicker so, but a model that calls `view` may refuse it."""
        self.layout = torch.channels_last
        with suppress(RuntimeError, AssertionError):
            if self.device.type == "cpu" and gives_the_same():
                return
        self.layout = torch.contiguous_format

    def __call__(self, images: Floats) -> Any:
        with torch.no_grad():
            return self.forward(self.tensor(images))

    def forward(self, images: torch.Tensor) -> Any:
        if not self.fixed_batch:
            return self.model(images)
        # An export's batch is filled up with copies.
        rows = torch.arange(len(images) + -len(images) % self.fixed_batch) % len(images)
        parts = [self.model(own) for own in images[rows].split(self.fixed_batch)]
        return tree_map(lambda *each: torch.cat(each)[: len(images)], *parts)

    def with_taps(self, images: Floats) -> tuple[Any, Taps]:
        with Taps(self.inner) as taps, torch.no_grad():
            return self.inner(self.tensor(images)), taps

    def layers(self, images: Floats) -> list[tuple[str, int]]:
        if not any(isinstance(own, LAYERS) for own in self.inner.modules()):
            return []
        # A layer that does not keep the images apart, such as one on a table of positions, is no tap.
        taps, twice = (self.with_taps(images.repeat(times, 0))[1] for times in (1, 2))
        self.tapped_names = [
            name
            for name, own in taps.neurons.items()
            if len(own) == 1 and len(twice.neurons.get(name, ())) == 2
        ]
        return [(name, taps.neurons[name].shape[1]) for name in self.tapped_names]

    def tapped(self, images: Floats) -> tuple[Any, torch.Tensor, torch.Tensor]:
        outputs, taps = self.with_taps(images)
        if missing := [name for name in self.tapped_names if name not in taps.neurons]:
            raise CagfuzzError(
                f'the layer {missing[0]} does not run for every batch; give `watch="none"`'
            )
        neurons, extremes = (
            torch.cat([part[name] for name in self.tapped_names], 1)
            for part in (taps.neurons, taps.extremes)
        )
        return outputs, neurons, extremes

    def recorded(
        self, images: Floats, read: Reading
    ) -> tuple[Any, Callable[[Floats], Any]]:
        with torch.inference_mode(False), torch.enable_grad():
            pixels = self.tensor(images).requires_grad_()
            # A copy, since a first layer may work in place.
            logits = read(self.forward(pixels.clone()), images)

        def backward(weights: Floats) -> Any:
            cotangent = torch.tensor(weights, device=logits.device)
            return to_numpy(torch.autograd.grad(logits, pixels, cotangent)[0])

        return logits, backward

    def has_gradients(self, images: Floats, read: Reading) -> bool:
        try:
            logits, backward = self.recorded(images, read)
            backward(to_numpy(logits))
        # It has just run forwards, so it is autograd that refuses: it is quantised, say.
        except (RuntimeError, AttributeError):
            return False
        return True

    def config(self, scratch: Path) -> Path | None:
        model = self.inner
        if stated := getattr(model, "pretrained_cfg", None):
            # timm leaves its config as it was when a model is made for another input.
            channels, *sides = stated["input_size"]
            first = next(
                (own for own in model.modules() if isinstance(own, torch.nn.Conv2d)),
                None,
            )
            if first is not None and first.in_channels != channels:
                raise CagfuzzError(
                    f"the model takes {first.in_channels} channel(s), and its config is for {channels}"
                )
            sides = (
                getattr(getattr(model, "patch_embed", None), "img_size", None) or sides
            )
            config = {
                "pretrained_cfg": {**stated, "input_size": [channels, *sides]},
                "num_classes": getattr(model, "num_classes", 0),
            }
        elif is_transformers(model):
            from transformers.utils import cached_file

            config, name = model.config.to_dict(), model.name_or_path
            try:
                shutil.copy(
                    cached_file(name, PREPROCESSOR) or "", scratch / PREPROCESSOR
                )
            except (OSError, ValueError):
                raise CagfuzzError(
                    f"the model `{name}` has no {PREPROCESSOR}"
                ) from None
        else:
            if any(
                hasattr(own, "pretrained_cfg") or is_transformers(own)
                for own in model.modules()
            ):
                self.warning = (
                    "The model wraps one that has a config, which is not used. Unless the wrapper "
                    "normalises, give `mean` and `std`; give `input_shape` and `resize` in any case."
                )
            return None
        (scratch / "config.json").write_text(json.dumps(config, default=str))
        return scratch

    def identity(self) -> str:
        digest = hashlib.sha256(
            " ".join(type(own).__name__ for own in self.model.modules()).encode()
        )
        for own in self.model.state_dict().values():
            for part in own if isinstance(own, tuple) else [own]:
                if torch.is_tensor(part):
                    digest.update(
                        to_numpy(
                            part.dequantize() if part.is_quantized else part
                        ).tobytes()
                    )
        return digest.hexdigest()
