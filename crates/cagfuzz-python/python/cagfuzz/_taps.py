"""Each convolution's and dense layer's output, after the normalisation and activation that follow it."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

LAYERS = (torch.nn.Conv1d, torch.nn.Conv2d, torch.nn.Linear)
PASSED = {
    "batch_norm",
    "layer_norm",
    "group_norm",
    "instance_norm",
    "dropout",
    "dropout2d",
}
ACTIVATIONS = {
    "relu",
    "relu6",
    "leaky_relu",
    "prelu",
    "elu",
    "selu",
    "gelu",
    "silu",
    "mish",
    "softplus",
    "hardswish",
    "hardsigmoid",
    "hardtanh",
    "sigmoid",
    "tanh",
}
QUESTIONS = {"get", "dim", "size", "is_contiguous"}


class Taps(TorchFunctionMode):
    """Hooks see only modules, and `F.relu` is none. So a hook starts a tap, and this mode follows it on."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model, self.calls = model, Counter[str]()
        self.neurons: dict[str, torch.Tensor] = {}
        self.extremes: dict[str, torch.Tensor] = {}
        self.open: tuple[str, int, torch.Tensor] | None = None

    def __enter__(self) -> "Taps":  # noqa: PYI034 (Python 3.10 has no Self)
        self.hooks = [
            own.register_forward_hook(partial(self.start, name or "layer"))
            for name, own in self.model.named_modules()
            if isinstance(own, LAYERS)
        ]
        super().__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        for hook in self.hooks:
            hook.remove()
        self.close()

    def start(
        self, name: str, layer: torch.nn.Module, _: Any, output: torch.Tensor
    ) -> None:
        self.close()
        self.calls[name] += 1
        name += f"#{self.calls[name]}" if self.calls[name] > 1 else ""
        self.open = name, -1 if isinstance(layer, torch.nn.Linear) else 1, output

    def close(self) -> None:
        if self.open:
            (name, axis, output), self.open = self.open, None
            values = (
                output.reshape(-1, 1) if output.dim() < 2 else output.movedim(axis, 1)
            )
            values = values.reshape(*values.shape[:2], -1)
            self.neurons[name] = values.mean(2, dtype=torch.float32).cpu()
            self.extremes[name] = (
                torch.stack([values.amin((1, 2)), values.amax((1, 2))], 1).float().cpu()
            )

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: Any = (),
        kwargs: Any = None,
    ) -> Any:
        kind = getattr(function, "__name__", "").strip("_")
        if self.open is None or kind in QUESTIONS:
            return function(*args, **(kwargs or {}))
        name, axis, output = self.open
        if not (args and args[0] is output and kind in PASSED | ACTIVATIONS):
            # Before the call, which may overwrite the output.
            self.close()
            return function(*args, **(kwargs or {}))
        output = function(*args, **(kwargs or {}))
        self.open = name, axis, output
        if kind in ACTIVATIONS:
            self.close()
        return output
