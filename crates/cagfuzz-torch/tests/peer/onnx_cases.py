"""Single ONNX operators with each of their attributes, run by ONNX Runtime."""

# mypy: disable-error-code="import-untyped, import-not-found"

from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from exporters import Cases, pixels, write_answers
from onnx import helper, numpy_helper

ROUNDINGS = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
MAPPINGS = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]


def scales(rows: float, columns: float) -> Any:
    return np.array([1, 1, rows, columns], np.float32)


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
    names = [name if x.size else "" for name, x in zip(names, arrays, strict=True)]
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
        [
            numpy_helper.from_array(x, n)
            for x, n in zip(arrays, names, strict=True)
            if n
        ],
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
        (13, "LRN", [], {"size": 3, "alpha": 2.0, "beta": 0.6, "bias": 1.5}),
        (13, "ReduceMin", [], {"axes": [2]}),
        (9, "Upsample", [scales(2, 1.5)], {}),
        (9, "Upsample", [scales(2, 1.5)], {"mode": "linear"}),
        (10, "Resize", [scales(0.6, 2)], {"mode": "linear"}),
    ]
    filters: list[dict[str, Any]] = [
        *({"nearest_mode": way} for way in ROUNDINGS),
        {"mode": "linear"},
        {"mode": "cubic"},
        {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
        {"mode": "linear", "antialias": 1},
        {"mode": "cubic", "antialias": 1, "exclude_outside": 1},
    ]
    none = np.zeros(0, np.float32)
    targets = [[none, scales(0.6, 1.7)], [none, none, [1, 3, 14, 4]]]
    for settings, mapping, target in product(filters, MAPPINGS, targets):
        mapped = settings | {"coordinate_transformation_mode": mapping}
        cases.append((19, "Resize", target, mapped))
    for number, case in enumerate(cases):
        yield f"onnx-{number:02}-{case[1]}", partial(node_case, *case)
