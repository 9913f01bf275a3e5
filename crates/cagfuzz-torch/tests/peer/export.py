"""Writes exported models, and what their own frameworks compute, for the `peer` test.

    python export.py FOLDER [GROUP or CASE]...
    CAGFUZZ_PEER=FOLDER cargo test -p cagfuzz-torch --test peer

Each case is a folder with `answers.safetensors` and one file for each way of exporting it.
The groups are those in `GROUPS`; `fixtures` remakes `tests/fixtures`. It needs torch, torchvision,
timm, onnx, onnxscript and onnxruntime, and for `keras` also tensorflow and tf2onnx.
"""

# mypy: disable-error-code="import-untyped, import-not-found"

import argparse
import json
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import timm
import torch
from onnx import helper, numpy_helper
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision import models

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
    for node in program.graph.nodes:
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


def node_case(
    opset: int, kind: str, operands: Sequence[Any], attributes: Any, folder: Path
) -> None:
    """One ONNX node on an image, as ONNX Runtime computes it. A tuple is the shape of a weight."""
    arrays = [
        torch.rand(x).numpy() if isinstance(x, tuple) else np.asarray(x)
        for x in operands
    ]
    names = [f"operand{index}" for index in range(len(arrays))]
    flat = kind == "Gemm"
    nodes = [
        helper.make_node("Flatten" if flat else "Identity", ["image"], ["x"]),
        helper.make_node(kind, ["x", *names], ["y"], **attributes),
        # Keeps a softmax from being the last step.
        helper.make_node("Neg", ["y"], ["negated"]),
        helper.make_node("Flatten", ["negated"], ["logits"], axis=0),
    ]
    graph = helper.make_graph(
        nodes,
        kind,
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, 7, 6])],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(x, n) for x, n in zip(arrays, names, strict=True)],
    )
    opsets = [helper.make_opsetid("", opset)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
    onnx.save(model, folder / "node.onnx")
    session = onnxruntime.InferenceSession(folder / "node.onnx")
    images = pixels((3, 7, 6))
    rows = [session.run(None, {"image": x[None].numpy()})[0] for x in images]
    write_answers(folder, images, logits=torch.from_numpy(np.concatenate(rows)))


def attributes() -> Cases:
    """Settings that the ONNX specification allows and PyTorch does not write."""
    window = {"kernel_shape": [3, 2], "strides": [2, 2]}
    uneven = window | {"pads": [0, 1, 2, 0]}
    half = np.float32(0.5)
    cases: list[tuple[int, str, list[Any], dict[str, Any]]] = [
        (11, "Conv", [(2, 3, 3, 2), (2,)], uneven),
        (11, "Conv", [(3, 1, 2, 2)], {"auto_pad": "SAME_UPPER", "group": 3}),
        (11, "Conv", [(2, 3, 2, 3)], {"auto_pad": "SAME_LOWER", "strides": [2, 2]}),
        (11, "Conv", [(2, 3, 2, 2)], {"auto_pad": "VALID", "dilations": [2, 1]}),
        (12, "MaxPool", [], uneven),
        (12, "MaxPool", [], uneven | {"ceil_mode": 1}),
        (12, "MaxPool", [], {"kernel_shape": [2, 3], "auto_pad": "SAME_UPPER"}),
        (12, "MaxPool", [], {"kernel_shape": [3, 3], "pads": [2, 2, 2, 2]}),
        (19, "AveragePool", [], uneven),
        (19, "AveragePool", [], uneven | {"count_include_pad": 1}),
        (19, "AveragePool", [], uneven | {"ceil_mode": 1}),
        (19, "AveragePool", [], window | {"ceil_mode": 1, "pads": [1, 0, 1, 0]}),
        (11, "AveragePool", [], {"kernel_shape": [2, 2], "auto_pad": "SAME_LOWER"}),
        (9, "GlobalMaxPool", [], {}),
        (9, "Gemm", [(126, 4), (1, 4)], {"alpha": 0.5, "beta": 2.0}),
        (13, "Gemm", [(4, 126)], {"transB": 1}),
        (13, "MatMul", [(6,)], {}),
        (13, "MatMul", [(3, 6, 2)], {}),
        (11, "Softmax", [], {"axis": 2}),
        (13, "Softmax", [], {"axis": 2}),
        (11, "LogSoftmax", [], {}),
        (9, "Clip", [], {"min": 0.2, "max": 0.7}),
        (13, "Clip", [half], {}),
        (9, "HardSigmoid", [], {}),
        (9, "PRelu", [(3, 1, 1)], {}),
        (9, "Sum", [(6,), (7, 1)], {}),
        (9, "Pad", [], {"pads": [0, 1, 0, 2, 0, 0, 1, -1], "value": 0.5}),
        (18, "Pad", [[1, 2], half, [-1]], {}),
        (19, "Pad", [[0, 0, 1, 2, 0, 0, 2, 1]], {"mode": "wrap"}),
        (9, "Slice", [], {"starts": [1, -4], "ends": [99, -1], "axes": [1, 3]}),
        (13, "Slice", [[1], [2**63 - 1], [-2], [3]], {}),
        (13, "Gather", [[2, -3]], {"axis": 1}),
        (9, "ReduceMean", [], {"axes": [1, 3], "keepdims": 0}),
        (13, "ReduceSum", [[-1]], {}),
        (18, "ReduceMax", [], {"noop_with_empty_axes": 1}),
        (18, "ReduceL2", [[2]], {}),
        (13, "ReduceProd", [], {"axes": [1, 3]}),
        (9, "Transpose", [], {}),
        (14, "Reshape", [[0, 0, -1, 2]], {}),
        (13, "Expand", [[2, 1, 1, 1, 1]], {}),
        (13, "Tile", [[1, 2, 1, 3]], {}),
        (17, "LayerNormalization", [(7, 6)], {"axis": 2, "epsilon": 0.1}),
        (21, "GroupNormalization", [(3,), (3,)], {"num_groups": 1}),
        (9, "BatchNormalization", [(3,)] * 4, {"epsilon": 0.1}),
    ]
    for number, case in enumerate(cases):
        yield f"onnx-{number:02}-{case[1]}", partial(node_case, *case)


def keras_case(name: str, size: Size, folder: Path) -> None:
    # Imported here so that the other groups run without TensorFlow.
    import keras
    import tensorflow as tf
    import tf2onnx

    keras.utils.set_random_seed(0)
    layers, shape = keras.layers, (*size[1:], size[0])
    if name == "small":
        model = keras.Sequential(
            [
                keras.Input(shape),
                layers.Rescaling(2.0, -1.0),
                layers.Conv2D(4, 3, 2, "same", activation="relu", name="stem"),
                layers.BatchNormalization(),
                layers.MaxPool2D(padding="same"),
                layers.DepthwiseConv2D(2, padding="same", activation="swish"),
                layers.AveragePooling2D(2, 1, "same"),
                layers.Flatten(),
                layers.Dense(5, activation="relu", name="hidden"),
                layers.Dense(3, name="head"),
            ]
        )
    else:
        options = {"include_preprocessing": False} if "V3" in name else {}
        model = getattr(keras.applications, name)(
            shape, weights=None, classes=10, classifier_activation=None, **options
        )
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    model(torch.rand(8, *shape).numpy(), training=True)
    images = pixels(size)
    x = tf.constant(images.permute(0, 2, 3, 1).numpy())
    with tf.GradientTape() as tape:
        tape.watch(x)
        logits = model(x)
    cotangent = torch.randn(*logits.shape)
    gradient = tape.gradient(logits, x, tf.constant(cotangent.numpy()))
    found = {"logits": logits, "gradient": gradient}
    tensors = {key: torch.tensor(value.numpy()) for key, value in found.items()}
    write_answers(folder, images, cotangent=cotangent, **tensors)
    signature = [tf.TensorSpec((None, *shape), name="image")]
    path = str(folder / "tf2onnx.onnx")
    tf2onnx.convert.from_function(tf.function(model), signature, output_path=path)


def keras_models() -> Cases:
    yield "keras-small", partial(keras_case, "small", (3, 10, 12))
    for name in ["MobileNetV2", "MobileNetV3Small"]:
        yield f"keras-{name.lower()}", partial(keras_case, name, (3, 64, 64))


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
    chosen: list[tuple[Callable[[], nn.Module], Size, list[str]]] = [
        (plain, (1, 8, 8), ["dynamic.pt2", "train.pt2", "legacy-9.onnx", "traced.pt"]),
        (Windows, (3, 13, 10), ["dynamic.pt2", "core.pt2", "dynamo.onnx"]),
        (Activations, (1, 6, 7), ["dynamic.pt2", "legacy-17.onnx"]),
        (Attention, (1, 8, 8), ["batch-3.pt2", "dynamo.onnx", "legacy-17.onnx"]),
    ]
    for build, size, names in chosen:
        exporters = {name: compact(every[name]) for name in names}
        yield build.__name__.lower(), partial(torch_case, build, size, exporters)
    yield next(keras_models())


GROUPS: dict[str, Callable[[], Cases]] = {
    "operators": operators,
    "attributes": attributes,
    "families": families,
    "architectures": architectures,
    "keras": keras_models,
    "fixtures": fixtures,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("only", nargs="*", default=list(GROUPS)[:-1])
    arguments = parser.parse_args()
    cases = {
        name: write
        for group, listed in GROUPS.items()
        for name, write in listed()
        if group in arguments.only or (group != "fixtures" and name in arguments.only)
    }
    if not cases:
        parser.error(f"no group or case is named {json.dumps(arguments.only)}")
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for name, write in cases.items():
        print(name, flush=True)
        torch.manual_seed(0)
        folder = arguments.folder / name
        folder.mkdir(parents=True, exist_ok=True)
        write(folder)


if __name__ == "__main__":
    main()
