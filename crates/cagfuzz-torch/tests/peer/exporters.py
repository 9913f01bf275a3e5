"""Ways of exporting a model, and of recording what it should compute."""

# mypy: disable-error-code="import-untyped, import-not-found"

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

IMAGES = 3
Size = tuple[int, int, int]
Exporter = Callable[[nn.Module, Tensor, Path], None]
Cases = Iterator[tuple[str, Callable[[Path], None]]]


def pixels(size: Size) -> Tensor:
    return torch.randint(0, 256, (IMAGES, *size)) / 255


def write_answers(folder: Path, images: Tensor, **answers: Tensor) -> None:
    answers["pixels"] = images.permute(0, 2, 3, 1)
    tensors = {name: value.detach().contiguous() for name, value in answers.items()}
    save_file(tensors, folder / "answers.safetensors")


def scramble(model: nn.Module, size: Size) -> None:
    """Leaves no weight or statistic at a value that could hide a mistake."""
    with torch.no_grad():
        for weight in model.parameters():
            if weight.squeeze().dim() > 1:
                weight.normal_(0, (1.5 / weight[0].numel()) ** 0.5)
            else:
                weight.add_(0.1 * torch.randn_like(weight))
        for layer in model.modules():
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                layer.momentum = 0.9
        model.train()(torch.rand(8, *size))
    model.eval()


def pt2(
    model: nn.Module,
    images: Tensor,
    path: Path,
    batch: int | None = None,
    core: bool = False,
) -> None:
    dynamic = None if batch else ({0: torch.export.Dim.DYNAMIC},)
    program = torch.export.export(model, (images[:batch],), dynamic_shapes=dynamic)
    program = program.run_decompositions() if core else program
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            node.meta.pop("stack_trace", None)
            node.meta.pop("from_node", None)
    torch.export.save(program, path)


def dynamo(model: nn.Module, images: Tensor, path: Path, **options: Any) -> None:
    example = images[: options.pop("batch", 1)]
    torch.onnx.export(model, (example,), path, verbose=False, **options)


def legacy(
    model: nn.Module, images: Tensor, path: Path, opset: int, batch: int | None = None
) -> None:
    torch.onnx.export(
        model,
        (images[:batch],),
        path,
        dynamo=False,
        opset_version=opset,
        input_names=["image"],
        dynamic_axes=None if batch else {"image": {0: "batch"}},
    )


def traced(model: nn.Module, images: Tensor, path: Path) -> None:
    torch.jit.trace(model, images).save(path)  # type: ignore[no-untyped-call]


def weights(model: nn.Module, _: Tensor, path: Path) -> None:
    save_file(model.state_dict(), path)


USUAL: dict[str, Exporter] = {
    "dynamic.pt2": pt2,
    "batch-3.pt2": partial(pt2, batch=3),
    "dynamo.onnx": dynamo,
    "legacy-17.onnx": partial(legacy, opset=17),
}
THOROUGH: dict[str, Exporter] = USUAL | {
    "batch-1.pt2": partial(pt2, batch=1),
    "core.pt2": partial(pt2, core=True),
    "dynamo-dynamic.onnx": partial(
        dynamo, batch=2, dynamic_shapes=({0: "batch"},), opset_version=23
    ),
    "legacy-14-batch-2.onnx": partial(legacy, opset=14, batch=2),
}


def torch_case(
    build: Callable[[], nn.Module],
    size: Size,
    exporters: dict[str, Exporter],
    folder: Path,
) -> None:
    model = build()
    scramble(model, size)
    images = pixels(size).requires_grad_()
    logits = model(images)
    cotangent = torch.randn_like(logits)
    gradient = torch.autograd.grad(logits, images, cotangent)[0].permute(0, 2, 3, 1)
    write_answers(folder, images, logits=logits, cotangent=cotangent, gradient=gradient)
    for name, export in exporters.items():
        export(model, images.detach(), folder / name)
