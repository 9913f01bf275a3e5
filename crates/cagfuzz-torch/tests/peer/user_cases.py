"""Models as people ship them: with their own resizing, masks, bytes or quantised weights."""

# mypy: disable-error-code="import-untyped, import-not-found"

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime
import torch
import transformers
from exporters import (
    USUAL,
    Cases,
    Exporter,
    dynamo,
    legacy,
    pixels,
    pt2,
    scramble,
    torch_case,
    write_answers,
)
from onnxruntime import quantization
from torch import Tensor, nn
from torch.nn import functional as F

Wrap = Callable[[Exporter], Exporter]


class Resizing(nn.Module):
    """`for_onnx` leaves out what PyTorch's ONNX exporter spells as a gather or a 3-D pool."""

    def __init__(self, for_onnx: bool) -> None:
        super().__init__()
        self.nearest = "nearest" if for_onnx else "nearest-exact"
        self.norm = nn.Identity() if for_onnx else nn.LocalResponseNorm(2, alpha=2.0)
        self.head = nn.Linear(3 * 5 * 6, 4)

    def forward(self, x: Tensor) -> Tensor:
        x = F.interpolate(x, (16, 7), mode="bilinear", antialias=True)
        x = F.interpolate(x, scale_factor=(0.7, 1.5), mode="bicubic")
        x = F.interpolate(x, (13, 9), mode=self.nearest)
        x = F.interpolate(x, (9, 11), mode="bilinear", align_corners=True)
        x = F.interpolate(x, (5, 6), mode="bicubic", antialias=True)
        logits: Tensor = self.head(self.norm(x).flatten(1))
        return logits


class Masked(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Parameter(torch.rand(6, 6))
        self.bias = nn.Parameter(torch.rand(1, 5, 5))
        self.head = nn.Linear(2 * 5, 3)

    def forward(self, x: Tensor) -> Tensor:
        x = (x @ self.mix.T).roll((1, -2), (2, 3)).flip(3)
        place = torch.arange(5)
        for mask in (place[:, None] >= place, self.bias, torch.ones(5, 5).bool()):
            x = x + F.scaled_dot_product_attention(x, x, x, mask)
        x = x.masked_fill(place[:, None] <= 1, 0.5) * (place[:, None] != 3)
        x = torch.max(x + torch.zeros(6), x.mT.mT.tanh())
        ends = torch.cat([x.max(dim=3)[0], x.min(dim=3)[0]], 1)
        logits: Tensor = self.head(ends.flatten(1))
        return logits


class Mobile(nn.Module):
    """Has every step that the kernels take."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(3, 16, 3, 2))
        self.wide = nn.Sequential(nn.Conv2d(16, 16, 3, 1, 1), nn.SiLU())
        self.early = nn.Sequential(nn.BatchNorm2d(20), nn.ReLU6(), nn.AvgPool2d(2, 1))
        self.each = nn.Sequential(
            nn.Conv2d(20, 20, 5, 1, 2, groups=20), nn.BatchNorm2d(20), nn.Hardswish()
        )
        self.squeeze = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Conv2d(20, 20, 1), nn.Hardsigmoid()
        )
        self.head = nn.Sequential(
            nn.MaxPool2d(3, 2, 1),
            nn.Flatten(),
            nn.Linear(20 * 2 * 2, 5),
            nn.LeakyReLU(),
            nn.Linear(5, 3),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem((x - 0.4) / 0.3)
        x = torch.cat([(x + self.wide(x)).relu(), x[:, 3:7].sigmoid()], 1)
        x = self.each(self.early(x))
        logits: Tensor = self.head(x * self.squeeze(x))
        return logits


class OfBytes(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Any:
        return self.model(x.permute(0, 3, 1, 2).float() / 255)


def of_bytes(export: Exporter) -> Exporter:
    def run(model: nn.Module, images: Tensor, path: Path) -> None:
        example = (images * 255).round().byte().permute(0, 2, 3, 1)
        export(OfBytes(model).eval(), example, path)

    return run


class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self) -> None:
        self.left = [{"image": pixels((3, 10, 10)).numpy()} for _ in range(8)]

    def get_next(self) -> Any:
        return self.left.pop() if self.left else None


def quantized(form: quantization.QuantFormat, folder: Path) -> None:
    """Quantised statically by ONNX Runtime's own tools, which also give the answers."""
    model, images = Mobile(), pixels((3, 10, 10))
    scramble(model, (3, 10, 10))
    path = folder / "black-box.onnx"
    with TemporaryDirectory() as scratch:
        legacy(model, images, Path(scratch, "float.onnx"), 17)
        # Signed weights saturate on some processors, which would make the answers a machine's own.
        quantization.quantize_static(
            Path(scratch, "float.onnx"),
            path,
            Calibration(),
            form,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QUInt8,
        )
    session = onnxruntime.InferenceSession(path)
    rows = [session.run(None, {"image": x[None].numpy()})[0] for x in images]
    write_answers(folder, images, logits=torch.from_numpy(np.concatenate(rows)))


class Logits(nn.Module):
    def __init__(self, kind: str, **sizes: Any) -> None:
        super().__init__()
        config = transformers.AutoConfig.for_model(
            kind, num_labels=3, architectures=[], **sizes
        )
        self.model = transformers.AutoModelForImageClassification.from_config(config)

    def forward(self, x: Tensor) -> Any:
        return self.model(x).logits


def pretrained(model: nn.Module, _: Tensor, path: Path) -> None:
    assert isinstance(model, Logits)
    with TemporaryDirectory() as scratch:
        model.model.save_pretrained(scratch)
        path.write_bytes(Path(scratch, "model.safetensors").read_bytes())


TINY = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES = "width=8,depth=2,heads=2,hidden=32,patch=4"


def shipped(wrap: Wrap = lambda export: export, every: bool = True) -> Cases:
    """Without `every`, only the few that are committed."""

    def case(build: Any, size: Any, own: dict[str, Exporter], **more: Exporter) -> Any:
        exporters = {name: wrap(export) for name, export in own.items()}
        files = {f"{name}.safetensors": export for name, export in more.items()}
        return partial(torch_case, build, size, exporters | files)

    few: dict[str, Exporter] = {
        "batch-3.pt2": partial(pt2, batch=3),
        "dynamo.onnx": dynamo,
    }
    usual = USUAL if every else {}
    one: dict[str, Exporter] = {"batch-1.pt2": partial(pt2, batch=1)}
    taking_bytes = {
        "bytes.pt2": of_bytes(pt2),
        "bytes.onnx": of_bytes(partial(legacy, opset=17)),
    }
    yield "resizing", case(partial(Resizing, True), (3, 21, 12), few)
    yield "resizing-exact", case(partial(Resizing, False), (3, 21, 12), one)
    yield (
        "masked",
        case(
            Masked,
            (1, 5, 6),
            few | {"opset-23.onnx": partial(dynamo, opset_version=23)},
        ),
    )
    yield "mobile", case(Mobile, (3, 10, 10), usual | taking_bytes)
    yield "quantized", partial(quantized, quantization.QuantFormat.QDQ)
    vit = partial(
        Logits, "vit", image_size=8, patch_size=4, intermediate_size=32, **TINY
    )
    yield (
        "hf-vit",
        case(vit, (3, 8, 8), usual | one, **{f"vit_{SIZES},image=8": pretrained}),
    )
    dinov2 = partial(Logits, "dinov2", image_size=20, patch_size=4, **TINY)
    yield (
        "hf-dinov2",
        case(dinov2, (3, 8, 12), usual, **{f"dinov2_{SIZES},image=20": pretrained}),
    )
    if every:
        yield (
            "quantized-operators",
            partial(quantized, quantization.QuantFormat.QOperator),
        )
        yield (
            "hf-resnet",
            case(partial(Logits, "resnet"), (3, 64, 64), few, resnet50=pretrained),
        )
        for kind in ("convnext", "deit", "mobilenet_v2", "swin"):
            yield (
                f"hf-{kind}",
                case(
                    partial(Logits, kind), (3, 224, 224), one | {"dynamo.onnx": dynamo}
                ),
            )
