"""PyTorch models: well-known families, the built-in architectures, and odd operators."""

# mypy: disable-error-code="import-untyped, import-not-found"

import zipfile
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import onnx
import timm
import torch
from exporters import (
    THOROUGH,
    USUAL,
    Cases,
    Exporter,
    Size,
    legacy,
    pt2,
    torch_case,
    traced,
    weights,
)
from keras_cases import keras_models
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision import models
from user_cases import shipped


def narrow_vgg() -> nn.Module:
    model: nn.Module = models.VGG(models.vgg.make_layers([8, "M", 512, "M"], True))
    model.classifier = nn.Sequential(
        nn.Linear(512 * 49, 32), nn.ReLU(True), nn.Dropout(), nn.Linear(32, 10)
    )
    return model


def families() -> Cases:
    """Every family from both libraries. The deepest are cut short, with every kind of layer kept."""
    stage = models.convnext.CNBlockConfig
    made = partial(timm.create_model, num_classes=10)
    builders: dict[str, tuple[Callable[[], nn.Module], int]] = {
        "torchvision-resnet": (models.resnet18, 64),
        "torchvision-vgg": (narrow_vgg, 28),
        "torchvision-densenet": (partial(models.DenseNet, 8, (2, 3, 2), 16), 64),
        "torchvision-googlenet": (
            partial(models.GoogLeNet, 10, False, True, False),
            64,
        ),
        "torchvision-mobilenet-v2": (partial(models.mobilenet_v2, width_mult=0.5), 64),
        "torchvision-mobilenet-v3": (models.mobilenet_v3_small, 64),
        "torchvision-efficientnet": (models.efficientnet_b0, 64),
        "torchvision-convnext": (
            partial(models.ConvNeXt, [stage(16, 32, 2), stage(32, None, 2)], 0.1),
            32,
        ),
        "torchvision-vit": (partial(models.VisionTransformer, 32, 8, 2, 4, 32, 64), 32),
        "timm-resnet": (partial(made, "resnet14t"), 64),
        "timm-vgg": (partial(made, "vgg11", mlp_ratio=0.02), 224),
        "timm-densenet": (partial(made, "densenet121", block_config=(2, 2, 2)), 64),
        "timm-mobilenet-v2": (partial(made, "mobilenetv2_050"), 64),
        "timm-mobilenet-v3": (partial(made, "mobilenetv3_small_050"), 64),
        "timm-efficientnet": (partial(made, "tf_efficientnet_b0"), 64),
        "timm-convnext": (partial(made, "convnext_atto", depths=(1, 1, 1, 1)), 64),
        "timm-convnext-v2": (partial(made, "convnextv2_pico", depths=(1, 1, 1, 1)), 64),
        "timm-vit": (partial(made, "vit_tiny_patch16_224", img_size=48, depth=2), 48),
    }
    for name, (build, side) in builders.items():
        exporters = THOROUGH if name.endswith("vit") else USUAL
        yield name, partial(torch_case, build, (3, side, side), exporters)


def architectures() -> Cases:
    """Weights alone. The file's name is the architecture's."""
    for library, name, side in [
        ("torchvision", "resnet18", 45),
        ("torchvision", "resnet34", 64),
        ("torchvision", "resnet50", 64),
        ("timm", "resnet101", 64),
        ("torchvision", "vgg11", 40),
        ("torchvision", "vgg13", 32),
        ("timm", "vgg16", 32),
        ("torchvision", "vgg19", 32),
    ]:
        build = timm.create_model if library == "timm" else models.get_model
        exporters: dict[str, Exporter] = {f"{name}.safetensors": weights}
        case = partial(torch_case, partial(build, name), (3, side, side), exporters)
        yield f"{library}-{name}-weights", case


class Windows(nn.Module):
    """Convolutions, pools and pads with no setting left at its default."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 4, (3, 2), (2, 1), (2, 1), (1, 2))
        self.norm = nn.BatchNorm2d(4, eps=0.01)
        self.same = nn.Conv2d(4, 4, (2, 3), padding="same", groups=2, bias=False)
        self.mirror = nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect")
        self.hidden = nn.Linear(36, 6)
        self.hidden_norm = nn.BatchNorm1d(6)
        self.head = nn.Linear(6, 4)

    def forward(self, x: Tensor) -> Tensor:
        x = F.relu(self.norm(self.stem(x)), inplace=True)
        x = F.max_pool2d(x, 3, 2, 1, ceil_mode=True)
        y = self.same(x)
        y += self.mirror(x)
        y = F.pad(F.pad(y, (1, 0, 0, 2), value=0.5), (0, 1, 1, 0), "replicate")
        pools = [
            F.avg_pool2d(y, 3, 2, 1, count_include_pad=False),
            F.avg_pool2d(y, (3, 2), 2, (1, 0), ceil_mode=True),
            F.max_pool2d(y, 2, 1, dilation=2),
            y[:, :, 1::2, :-1],
        ]
        means = [pool.mean((2, 3)) for pool in pools]
        peaks = [pool.flatten(2).amax(-1) for pool in pools]
        joined = torch.cat([*means, *peaks, F.adaptive_max_pool2d(y, 1).flatten(1)], 1)
        hidden = self.hidden_norm(self.hidden(joined.view(joined.size(0), -1)))
        logits: Tensor = self.head(F.dropout(hidden.tanh(), 0.3, self.training))
        return logits


class Activations(nn.Module):
    """Each activation and piece of arithmetic, on a channel of its own."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(1, 20, 3)
        self.norm = nn.GroupNorm(4, 20)
        self.prelu = nn.PReLU(20)
        self.instance = nn.InstanceNorm2d(20, affine=True)

    def forward(self, x: Tensor) -> Tensor:
        functions: list[Callable[[Tensor], Tensor]] = [
            partial(F.leaky_relu, negative_slope=0.2),
            partial(F.elu, alpha=0.7),
            partial(F.gelu, approximate="tanh"),
            partial(F.hardtanh, min_val=-0.5, max_val=2.0),
            partial(torch.clamp, max=0.3),
            F.gelu,
            F.relu6,
            F.hardsigmoid,
            F.hardswish,
            F.silu,
            F.mish,
            F.softplus,
            F.selu,
            torch.sigmoid,
            lambda x: (1 - x).abs().add(1).log() / 3,
            lambda x: (-x * x).exp().add(x, alpha=2),
            lambda x: (x**2 + 1).sqrt() - (x**2 + 2).rsqrt(),
            lambda x: torch.maximum(x, x.erf()) + torch.minimum(x, x / 2),
            lambda x: x.softmax(-1) * x,
            lambda x: x.log_softmax(1) / (x * x + 1).sum(2, keepdim=True),
        ]
        x = self.stem(x)
        x = 3 * self.prelu(self.norm(x)) + self.instance(x)
        parts = [f(part) for f, part in zip(functions, x.unbind(1), strict=True)]
        return torch.stack(parts, 1).mean((2, 3))


class Attention(nn.Module):
    """One transformer block, whose attention moves the batch off the first axis."""

    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(1, 8, 4, 4)
        self.token = nn.Parameter(torch.zeros(1, 1, 8))
        self.norm = nn.LayerNorm(8)
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)
        self.mlp = nn.Sequential(nn.Linear(8, 6), nn.GELU(), nn.Linear(6, 8))
        self.head = nn.Linear(8, 3)

    def forward(self, x: Tensor) -> Tensor:
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = self.norm(torch.cat([self.token.expand(x.shape[0], -1, -1), x], 1))
        x = x + self.attention(x, x, x, need_weights=False)[0]
        logits: Tensor = self.head((x + self.mlp(x))[:, 0])
        return logits


class Embedding(nn.Module):
    """Gives its normalised features before its logits, while `both` is set."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.Linear(16, 5)
        self.head = nn.Linear(5, 3)
        self.both = False

    def forward(self, x: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        features = self.hidden(x.flatten(1))
        logits: Tensor = self.head(features)
        return (F.normalize(features), logits) if self.both else logits


def with_features(export: Exporter) -> Exporter:
    def run(model: nn.Module, images: Tensor, path: Path) -> None:
        assert isinstance(model, Embedding)
        model.both = True
        export(model, images, path)

    return run


class Frozen(nn.Module):
    """Two blocks that run without gradients, while `frozen` is set."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(1, 2, 3)
        self.hidden = nn.Linear(8, 8)
        self.head = nn.Linear(8, 3)
        self.frozen = False

    def forward(self, x: Tensor) -> Tensor:
        mode = torch.no_grad if self.frozen else nullcontext
        with mode():
            x = self.stem(x).relu_().view(x.size(0), -1)
            gate = x.sigmoid()
        x = x * gate
        with mode():
            x = self.hidden(x).view(x.size(0), -1).relu()
        logits: Tensor = self.head(x + gate)
        return logits


def frozen(model: nn.Module, images: Tensor, path: Path) -> None:
    assert isinstance(model, Frozen)
    model.frozen = True
    pt2(model, images, path)


class Strided(nn.Module):
    """Pools a channels-last map as ConvNeXt does, which decomposes to `as_strided`."""

    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Linear(3, 4)
        self.head = nn.Linear(4, 2)

    def forward(self, x: Tensor) -> Tensor:
        x = self.mix(x.permute(0, 2, 3, 1)).tanh().permute(0, 3, 1, 2)
        logits: Tensor = self.head(F.adaptive_avg_pool2d(x, 1).flatten(1))
        return logits


def plain() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 3, 3),
        nn.BatchNorm2d(3),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(),
        nn.Linear(27, 4),
    )


def in_training(model: nn.Module, images: Tensor, path: Path) -> None:
    pt2(model.train(), images, path)
    model.eval()


def any_size(model: nn.Module, images: Tensor, path: Path) -> None:
    free = dict.fromkeys([0, 2, 3], torch.export.Dim.AUTO)
    larger = F.pad(images, (0, 5, 0, 9))
    program = torch.export.export(model, (larger,), dynamic_shapes=(free,))
    torch.export.save(program, path)


def any_size_model() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 4, 3, 2),
        nn.AdaptiveAvgPool2d((2, 3)),
        nn.Flatten(),
        nn.Linear(24, 2),
    )


def operators() -> Cases:
    def opsets(*numbers: int) -> dict[str, Exporter]:
        return {f"legacy-{n}.onnx": partial(legacy, opset=n) for n in numbers}

    old, newer = opsets(9, 10, 11, 13, 20), opsets(11, 13, 20)
    script: dict[str, Exporter] = {"traced.pt": traced, "train.pt2": in_training}
    yield "plain", partial(torch_case, plain, (1, 8, 8), THOROUGH | old | script)
    yield "windows", partial(torch_case, Windows, (3, 13, 10), THOROUGH | newer)
    yield "activations", partial(torch_case, Activations, (1, 6, 7), THOROUGH | newer)
    yield "attention", partial(torch_case, Attention, (1, 8, 8), THOROUGH)
    sized: dict[str, Exporter] = {"any-size.pt2": any_size}
    yield "any-size", partial(torch_case, any_size_model, (3, 11, 14), sized)


def compact(export: Exporter) -> Exporter:
    """For files that are committed: deflates archives, and drops the paths that ONNX nodes hold."""

    def run(model: nn.Module, images: Tensor, path: Path) -> None:
        export(model, images, path)
        if path.suffix == ".onnx":
            proto = onnx.load(path, load_external_data=False)
            for node in proto.graph.node:
                kept = [x for x in node.metadata_props if x.key.endswith("name_scopes")]
                del node.metadata_props[:]
                node.metadata_props.extend(kept)
            onnx.save(proto, path)
            return
        with zipfile.ZipFile(path) as archive:
            entries = {name: archive.read(name) for name in archive.namelist()}
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in entries.items():
                if not name.endswith((".debug_pkl", "sample_inputs/model.pt")):
                    archive.writestr(
                        zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED
                    )

    return run


def fixtures() -> Cases:
    every = THOROUGH | {"traced.pt": traced, "train.pt2": in_training}
    every["legacy-9.onnx"] = partial(legacy, opset=9)
    every["second.pt2"] = with_features(pt2)
    every["second.onnx"] = with_features(partial(legacy, opset=17))
    every["second.pt"] = with_features(traced)
    every["no-grad.pt2"] = frozen
    every["core-batch-3.pt2"] = partial(pt2, batch=3, core=True)
    chosen: list[tuple[Callable[[], nn.Module], Size, list[str]]] = [
        (plain, (1, 8, 8), ["dynamic.pt2", "train.pt2", "legacy-9.onnx", "traced.pt"]),
        (Windows, (3, 13, 10), ["dynamic.pt2", "core.pt2", "dynamo.onnx"]),
        (Activations, (1, 6, 7), ["dynamic.pt2", "legacy-17.onnx"]),
        (Attention, (1, 8, 8), ["batch-3.pt2", "dynamo.onnx", "legacy-17.onnx"]),
        (Embedding, (1, 4, 4), ["second.pt2", "second.onnx", "second.pt"]),
        (Frozen, (1, 4, 4), ["no-grad.pt2"]),
        (Strided, (3, 2, 2), ["core-batch-3.pt2"]),
    ]
    for build, size, names in chosen:
        exporters = {name: compact(every[name]) for name in names}
        yield build.__name__.lower(), partial(torch_case, build, size, exporters)
    yield from shipped(compact, every=False)
    yield next(keras_models())
