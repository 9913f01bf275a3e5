import json
import os
from pathlib import Path

import cagfuzz
import numpy as np
import onnx
import pytest
from cagfuzz import CagfuzzError
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

COLOURS = {1: (220, 30, 30), 3: (30, 220, 30), 7: (30, 30, 220)}
NAMES = {1: "cup", 3: "dog", 7: "<b>&car"}


def write(folder, scenes, names=NAMES):
    """Each scene is its pixels and its objects: class, box as COCO has it, and whether it is a crowd."""
    images, annotations = [], []
    for id, (pixels, objects) in enumerate(scenes, 1):
        Image.fromarray(pixels).save(folder / f"{id}.png")
        height, width, _ = pixels.shape
        images.append(
            {
                "id": id,
                "file_name": f"{id}.png",
                "width": width,
                "height": height,
                "camera": "ab"[id % 2],
            }
        )
        for category, box, crowd in objects:
            own = {
                "image_id": id,
                "category_id": category,
                "bbox": box,
                "iscrowd": crowd,
                "area": 4 * box[2] * box[3] / 5,
            }
            annotations.append({"id": len(annotations) + 1, **own})
    categories = [{"id": id, "name": name} for id, name in names.items()]
    file = folder / "instances.json"
    file.write_text(
        json.dumps(
            {
                "info": {},
                "images": images,
                "annotations": annotations,
                "categories": categories,
            }
        )
    )
    return file


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """One square of each colour, side by side. The last image has none."""
    rng, scenes = np.random.default_rng(0), []
    for at in range(12):
        pixels, objects = (
            rng.integers(60, 90, (130 + 10 * (at % 3), 330, 3), np.uint8),
            [],
        )
        for place, (category, colour) in enumerate(COLOURS.items() if at < 11 else []):
            side = int(rng.choice([24, 60, 108]))
            x, y = (
                110 * place + int(rng.integers(110 - side)),
                int(rng.integers(130 - side)),
            )
            pixels[y : y + side, x : x + side] = colour
            objects.append((category, [x, y, side, side], 0))
        scenes.append((pixels, objects))
    return write(tmp_path_factory.mktemp("squares"), scenes)


def by_colour(images):
    found = []
    for image in images:
        own = {"boxes": [], "scores": [], "labels": []}
        for channel, category in enumerate(COLOURS):
            lead = image[channel] - np.delete(image, channel, 0).max(0)
            ys, xs = np.nonzero(lead > 0.35)
            if len(xs) > 20:
                own["boxes"].append([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])
                own["scores"].append(min(1.2 * lead[ys, xs].mean(), 1.0))
                own["labels"].append(category)
        found.append(own)
    return found


def changed(**changes):
    """`by_colour`, with some of its outputs put through functions."""

    def model(images):
        each = by_colour(images)
        return [
            {key: changes.get(key, np.array)(np.array(own[key])) for key in own}
            if own["boxes"]
            else own
            for own in each
        ]

    return model


def as_results(found, id):
    return [
        {
            "image_id": id,
            "category_id": int(label),
            "score": float(score),
            "bbox": [*map(float, (a, b, c - a, d - b))],
        }
        for (a, b, c, d), score, label in zip(
            found["boxes"], found["scores"], found["labels"]
        )
    ]


def peer(file, results, keep=lambda image: True, classes=None):
    """pycocotools' mAP, mAP50, and mAP of small, medium and large objects."""
    truth = COCO(file)
    own = COCOeval(truth, truth.loadRes(results), "bbox")
    own.params.imgIds = [id for id, image in truth.imgs.items() if keep(image)]
    own.params.catIds = classes or own.params.catIds
    own.evaluate()
    own.accumulate()
    own.summarize()
    return own.stats[[0, 1, 3, 4, 5]]


def run_on(file, model):
    images = json.loads(file.read_text())["images"]
    pixels = [
        np.asarray(Image.open(file.parent / own["file_name"]), np.float32) / 255
        for own in images
    ]
    return [
        row
        for own, image in zip(images, pixels)
        for row in as_results(model(image.transpose(2, 0, 1)[None])[0], own["id"])
    ]


@pytest.mark.parametrize("seed", range(4))
def test_precision_is_that_of_pycocotools(tmp_path, seed):
    """Objects overlap, scores tie, and boxes lie on the thresholds and on the sizes' limits."""
    rng, scenes, answers = np.random.default_rng(seed), [], []
    for at in range(25):
        count = rng.integers(12)
        boxes = np.c_[
            4 * rng.integers(0, 10, (count, 2)),
            rng.choice([8, 20, 32, 40, 96, 120], (count, 2)),
        ]
        labels = rng.choice(list(NAMES), count)
        objects = [
            (int(own), box.tolist(), int(rng.random() < 0.15))
            for own, box in zip(labels, boxes)
        ]
        scenes.append((np.full((160, 160, 3), at, np.uint8), objects))
        near = np.tile(np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], (3, 1))
        near = np.r_[
            near + rng.choice([-2, 0, 0, 2], near.shape),
            [[0, 0, 9, 9]] * (120 if at == 3 else 1),
        ]
        named = np.r_[np.tile(labels, 3), [1] * (len(near) - 3 * count)]
        answers.append(
            {
                "boxes": near,
                "scores": rng.integers(1, 20, len(near)) / 32,
                "labels": named,
            }
        )
    file = write(tmp_path, scenes)

    def model(images):
        return [answers[round(255 * float(images[0, 0, 0, 0])) % 25]]

    own = cagfuzz.check(model, file).summary
    ours = [own["map"], own["map50"], *(size["map"] for size in own["sizes"])]
    assert ours == pytest.approx([*peer(file, run_on(file, model))], abs=1e-9)
    assert own["objects"] == sum(
        not crowd for _, objects in scenes for *_, crowd in objects
    )


def test_a_sweep_is_pycocotools_on_what_render_writes(data, tmp_path, command):
    conditions = "fog,shift,zoom,perspective,occlusion"
    swept = cagfuzz.sweep(
        by_colour, data, conditions=conditions, severities=[1, 5]
    ).summary
    command(
        "render",
        "--data",
        data,
        "--conditions",
        conditions,
        "--severities",
        "1,5",
        "--out",
        "r",
    )
    file = tmp_path / "r/instances.json"
    results, sizes = (
        run_on(file, by_colour),
        {own["name"]: own for own in swept["sizes"]},
    )
    [dog] = [own for own in swept["classes"] if own["name"] == "dog"]
    [camera] = [own for own in swept["slices"] if own["value"] == "a"]
    for cell in swept["conditions"]:
        name, level = cell["name"], int(cell["severity"] > 1)

        def is_meant(image, cell=cell):
            return (image["condition"], image["severity"]) == (
                cell["name"],
                cell["severity"],
            )

        parts = [
            own["by_condition"][name][level] for own in (*sizes.values(), dog, camera)
        ]
        theirs = [
            *peer(file, results, is_meant).clip(0),
            max(peer(file, results, is_meant, [3])[0], 0),
            peer(
                file,
                results,
                lambda own, is_meant=is_meant: is_meant(own) and own["camera"] == "a",
            )[0],
        ]
        assert [
            cell["map"],
            cell["map50"],
            *(own["map"] for own in parts),
        ] == pytest.approx(theirs, abs=1e-6)
        if name in ("shift", "zoom"):
            assert cell["map50"] == 1
    assert min(cell["objects"] for cell in swept["conditions"]) < swept["objects"] == 33


def test_two_detectors_are_compared_and_held_to_rules(data):
    loose = changed(boxes=lambda own: own + [0, 0, 8, 8])
    rules = ["no-worse", "clean>=90%", "map50:clean>=95%", "map50:contrast@5>=50%"]
    result = cagfuzz.sweep(
        loose,
        data,
        against=[by_colour],
        conditions="contrast",
        severities=5,
        require=rules,
    )
    assert [own["passed"] for own in result.summary["requirements"]] == [
        False,
        False,
        True,
        False,
    ]
    assert result.summary["against"][0]["map"] == 1
    assert result.summary["conditions"][0]["clearly_lower"]
    assert result.to_pandas().groupby("condition").against_1_found.sum().to_dict() == {
        "clean": 33,
        "contrast": 0,
    }
    assert "<b>" not in (result.folder / "report.html").read_text()
    assert cagfuzz.report(result).summary["digest"] == result.summary["digest"]


@pytest.mark.parametrize(
    ("model", "remedy"),
    [
        (
            changed(boxes=lambda own: np.c_[own[:, :2], own[:, 2:] - own[:, :2]]),
            {"boxes": "xywh"},
        ),
        (changed(labels=lambda own: own - 1), {"label_offset": -1}),
        (
            changed(
                labels=lambda own: own // 3, boxes=lambda own: own[:, [1, 0, 3, 2]]
            ),
            {"boxes": "yxyx", "class_order": "numeric"},
        ),
        (lambda images: by_colour(images / 255), {"mean": 0, "std": 0.00392157}),
        (lambda images: by_colour(images[:, ::-1]), {"mean": 0, "std": 1, "bgr": True}),
    ],
)
def test_the_check_names_the_usual_mistakes(data, model, remedy):
    checked = cagfuzz.check(model, data)
    assert not checked
    assert all(f"{key}=" in checked.summary["remedy"] for key in remedy)
    assert cagfuzz.check(model, data, **remedy).summary["map"] == 1
    with pytest.raises(CagfuzzError, match="fails its check"):
        cagfuzz.sweep(model, data)


def test_boxes_of_another_scale_and_a_missing_class_are_named(data):
    relative = changed(boxes=lambda own: own / 200)
    assert 'boxes="xyxy,relative"' in repr(
        cagfuzz.check(relative, data, input_shape="3x200x200")
    )
    assert "2.00 times too wide" in repr(
        cagfuzz.check(changed(boxes=lambda own: 2 * own), data)
    )
    lacking = cagfuzz.check(by_colour, data, classes=["-", "Cup", "-", "dog"])
    assert (
        not lacking
        and "lacks the data's `<b>&car` (7)" in lacking.summary["warnings"][0]
    )
    assert lacking.summary["map"] == pytest.approx(2 / 3)


def test_findings_shrink_resume_shard_and_replay(data, tmp_path, command):
    def fuzz(out, **more):
        return cagfuzz.fuzz(
            by_colour,
            data,
            seeds=8,
            conditions="contrast,shift,rain",
            similarity=0.3,
            out=tmp_path / out,
            **{"queries": 80, **more},
        )

    whole = fuzz("whole", witness=changed(scores=lambda own: own**0.25))
    table, summary = whole.to_pandas(), whole.summary
    assert summary["detection"] == {
        "objects": 6,
        "lost": 6,
        "misnamed": 0,
        "imagined": 0,
    }
    assert set(table.predicted) == {"nothing"} and summary["confirmed_seeds"] == 6
    # The score of 0.894 falls below a half where 56% of the contrast is left, which is at severity 0.74.
    assert table.severity.between(0.6, 0.85).all() and set(table.cause) == {"contrast"}
    fuzz("resumed", queries=8)
    assert fuzz("resumed").summary["digest"] == summary["digest"]
    shards = [fuzz(f"shard{at}", shard=f"{at}/2").folder for at in range(2)]
    assert (
        command("merge", *shards, "--out", "merged")["detection"]
        == summary["detection"]
    )
    assert cagfuzz.replay(tmp_path / "merged", by_colour).summary["still_failing"] == 6
    assert cagfuzz.replay(whole, changed(scores=lambda own: own**0.25))
    with pytest.raises(CagfuzzError, match="other settings"):
        cagfuzz.fuzz(
            changed(boxes=lambda own: own + 2), data, seeds=8, out=tmp_path / "whole"
        )


def test_a_detection_of_nothing_is_a_finding(data):
    def dazzled(images):
        [own] = by_colour(images)
        if np.median(images) > 0.34 and not own["boxes"]:
            own = {"boxes": [[5, 5, 50, 50]], "scores": [0.9], "labels": [3]}
        return [own]

    run = cagfuzz.fuzz(
        dazzled, data, conditions="overexposure", queries=150, similarity=-1
    )
    [finding] = run.to_pandas().query("label == 'nothing'").itertuples()
    assert (finding.predicted, Path(finding.source).name) == (3, "12.png")
    assert run.summary["detection"]["imagined"] == 1 and len(run.findings) == 0


def test_the_gate_sees_the_object_and_not_the_frame(data):
    def greyed(image, severity, rng):
        return np.where(
            np.ptp(image, axis=2, keepdims=True) > 0.5 * image.max(), image[0, 0], image
        )

    run = cagfuzz.fuzz(
        by_colour,
        data,
        seeds=4,
        queries=8,
        conditions=[greyed],
        no_shrink=True,
        similarity=0.8,
    )
    assert run.summary["broken_seeds"] == 0 < run.summary["generators"][0]["rejected"]


def constant(path, outputs, metadata=None, side=64):
    """An ONNX file that gives these tensors for any image."""
    helper, kind = onnx.helper, onnx.TensorProto.FLOAT
    tensors = {name: np.array(own, np.float32)[None] for name, own in outputs.items()}
    graph = helper.make_graph(
        [
            helper.make_node(
                "Constant", [], [name], value=onnx.numpy_helper.from_array(own)
            )
            for name, own in tensors.items()
        ],
        "detector",
        [helper.make_tensor_value_info("images", kind, [1, 3, side, side])],
        [
            helper.make_tensor_value_info(name, kind, own.shape)
            for name, own in tensors.items()
        ],
    )
    model = helper.make_model(
        graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]
    )
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path


def test_each_layout_gives_the_same_boxes(tmp_path, command):
    scene = (
        np.zeros((64, 128, 3), np.uint8),
        [(3, [20, 8, 40, 20], 0), (1, [80, 30, 48, 30], 0)],
    )
    file = write(tmp_path, [scene], {1: "cup", 3: "men's hat"})
    # At half the size, below a bar of 16. The second repeats the first, and the third reaches past the picture.
    centred = np.array(
        [[20, 25, 20, 10], [21, 25, 20, 10], [54, 38.5, 28, 15]] + [[0] * 4] * 9
    )
    scores = np.array([[0.9, 0], [0.8, 0], [0, 0.7]] + [[0, 0]] * 9)
    names = {"names": str({0: "men's hat", 1: "cup"})}
    stretched = [
        [40 / 128, 18 / 64, 40 / 128, 20 / 64],
        [104 / 128, 45 / 64, 48 / 128, 30 / 64],
    ]
    models = [
        ({"output0": np.c_[centred, scores].T}, names),
        ({"output0": np.c_[centred, np.full(12, 0.95), scores]}, names),
        ({"output0": [[10, 20, 30, 30, 0.9, 0], [40, 31, 64, 46, 0.7, 1]]}, names),
        ({"logits": [[0, 0, 0, 9, 0], [0, 9, 0, 0, 0]], "pred_boxes": stretched}, {}),
    ]
    for outputs, metadata in models:
        model = constant(tmp_path / "model.onnx", outputs, metadata)
        for own in (
            cagfuzz.check(model, file).summary,
            command("check", "--model", model, "--data", file),
        ):
            assert (own["map"], own["wrong"]) == (1, [])


def test_what_is_out_of_scope_is_refused(data, tmp_path):
    masks = constant(
        tmp_path / "m.onnx",
        {"output0": np.zeros((38, 84)), "output1": np.zeros((32, 16, 16))},
    )
    for job, model, more, cause in [
        (cagfuzz.check, masks, {}, "segmentation is not supported"),
        (
            cagfuzz.check,
            lambda x: [{**by_colour(x)[0], "masks": x}],
            {},
            "segmentation is not supported",
        ),
        (cagfuzz.check, lambda x: x.mean((2, 3)), {}, "must return a list with a dict"),
        (cagfuzz.check, changed(scores=lambda own: 100 * own), {}, "from 0 to 1"),
        (cagfuzz.check, changed(boxes=np.transpose), {}, "boxes of shape"),
        (cagfuzz.check, by_colour, {"resize": "crop"}, "cut objects off"),
        (cagfuzz.attack, by_colour, {"eps": 0.1}, "not hardened, attacked"),
        (cagfuzz.fuzz, by_colour, {"generator": "aeg"}, "conditions"),
    ]:
        with pytest.raises(CagfuzzError, match=cause):
            job(model, data, **more)


def test_torchvisions_detector_gives_its_own_boxes(tmp_path):
    torch = pytest.importorskip("torch")
    from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn

    torch.manual_seed(0)
    model = fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None, num_classes=2, min_size=64
    )
    pixels = np.random.default_rng(0).integers(0, 256, (70, 90, 3), np.uint8)
    with torch.no_grad():
        [found] = model.eval()([torch.tensor(pixels).permute(2, 0, 1) / 255])
    objects = [(1, own["bbox"], 0) for own in as_results(found, 1)]
    assert (
        cagfuzz.check(model.train(), write(tmp_path, [(pixels, objects)])).summary[
            "map"
        ]
        == 1
    )
    assert objects and model.training


@pytest.mark.skipif(
    "CAGFUZZ_REAL_DETR" not in os.environ, reason="it needs photographs, and the hub"
)
def test_detr_scores_as_in_transformers_own_pipeline():
    import torch
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    name, folder = "facebook/detr-resnet-50", Path(os.environ["CAGFUZZ_REAL_DETR"])
    model = AutoModelForObjectDetection.from_pretrained(name).eval()
    processor, results = AutoImageProcessor.from_pretrained(name), []
    for id in (9, 25, 30):
        image = Image.open(folder / f"images/{id:012}.jpg")
        with torch.no_grad():
            outputs = model(**processor(image, return_tensors="pt"))
        [found] = processor.post_process_object_detection(
            outputs, 0, [image.size[::-1]]
        )
        results += as_results(found, id)
    theirs = peer(folder / "instances.json", results, lambda own: own["id"] <= 30)
    own = cagfuzz.check(model, folder / "data.yaml", limit=3).summary
    # The JPEG decoders differ by a level here and there, which can move one of 12 boxes over one threshold.
    assert [own["map"], own["map50"]] == pytest.approx(theirs[:2], abs=0.025)
