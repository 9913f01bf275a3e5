import json
import shutil

import cagfuzz
import numpy as np
import pytest
from conftest import LENET, ROOT, SAMPLE

FIXTURES = ROOT / "crates/cagfuzz-torch/tests/fixtures"
QUICK = {"similarity": 0.5, "seeds": 20, "queries": 300, "limit": 100}


def wrong(result):
    return [(own["source"], own["predicted"]) for own in result["wrong"]]


def test_a_module_gives_the_commands_answers_coverage_and_attack(lenet, command):
    files = "--model", LENET, "--data", SAMPLE, "--limit", 200
    assert wrong(cagfuzz.check(lenet, SAMPLE, limit=200).summary) == wrong(
        command("check", *files)
    )
    criteria = ["nc:threshold=0.5,scale=layer", "tknc", "nc:threshold=2,scale=raw"]
    ours = cagfuzz.coverage(lenet, SAMPLE, criteria, limit=200).summary
    theirs = command("coverage", *files, "--criterion", *criteria)
    assert ours["criteria"] == theirs["criteria"]
    flags = "--attack", "fgsm", "--eps", 0.03, "--mean", 0.1, "--std", 0.9, "--force"
    ours = cagfuzz.attack(
        lenet,
        SAMPLE,
        limit=200,
        attack="fgsm",
        eps=0.03,
        mean=0.1,
        std=0.9,
        force=True,
        batch_size=7,
    )
    # A gradient near 0 may take either sign, which can move an image or two.
    differing = {*ours.summary["broken"]} ^ {
        *command("attack", *files, *flags)["broken"]
    }
    assert len(differing) <= 2 and len(ours.summary["broken"]) > 50


def test_the_aeg_on_pytorch_finds_what_the_commands_does_and_the_module_is_left_alone(
    lenet, command
):
    lenet.conv1.eval()
    before = {name: own.clone() for name, own in lenet.state_dict().items()}
    ours = cagfuzz.fuzz(lenet, SAMPLE, generator="aeg", no_shrink=True, **QUICK).summary
    flags = [word for name, own in QUICK.items() for word in (f"--{name}", own)]
    theirs = command(
        "fuzz",
        "--model",
        LENET,
        "--data",
        SAMPLE,
        "--generator",
        "aeg",
        "--no-shrink",
        "--out",
        "run",
        *flags,
    )
    assert ours["broken_seeds"] == theirs["broken_seeds"] >= 18
    distances = [own["generators"][0]["median_l2"] for own in (ours, theirs)]
    assert distances[0] == pytest.approx(distances[1], rel=0.02)
    assert lenet.training and lenet.drop.training and not lenet.conv1.training
    assert all(own.equal(before[name]) for name, own in lenet.state_dict().items())
    assert all(own.grad is None for own in lenet.parameters())
    assert not any(own._forward_hooks for own in lenet.modules())


def test_probabilities_give_the_margins_of_their_logits(nearest, sample):
    def softmax(x):
        powers = np.exp(nearest(x) - nearest(x).max(1, keepdims=True))
        return powers / powers.sum(1, keepdims=True)

    kinds = nearest, softmax, lambda x: np.log(softmax(x))
    runs = [
        cagfuzz.fuzz(own, sample, generator="conditions", max_severity=3, **QUICK)
        for own in kinds
    ]
    tables = [own.to_pandas()[["source", "predicted", "recipe"]] for own in runs]
    assert (
        len(tables[0]) > 5
        and tables[0].equals(tables[1])
        and tables[0].equals(tables[2])
    )


def test_one_score_is_that_of_class_1():
    images = np.arange(0, 250, 10, dtype=np.uint8)[:, None, None] + np.zeros(
        (1, 4, 4), np.uint8
    )
    data = images, (images[:, 0, 0] > 127).astype(int)
    for model in (
        lambda x: x.mean((1, 2, 3)),
        lambda x: 20 * x.mean((1, 2, 3))[:, None] - 10,
    ):
        assert cagfuzz.check(model, data).summary["accuracy"] == 1


@pytest.mark.parametrize("name", ["plain/legacy-9.onnx", "keras-small/tf2onnx.onnx"])
def test_an_onnx_file_or_session_gives_the_commands_answers(name, command, tmp_path):
    import onnxruntime

    file, data = tmp_path / "model.onnx", tmp_path / "data.npz"
    shutil.copy(FIXTURES / name, file)
    np.savez(
        data,
        x=np.random.default_rng(0).integers(0, 256, (9, 20, 20, 3), np.uint8),
        y=np.arange(9) % 2,
    )
    theirs = wrong(command("check", "--model", file, "--data", data))
    for model in (file, onnxruntime.InferenceSession(file)):
        assert theirs and wrong(cagfuzz.check(model, data).summary) == theirs


@pytest.mark.parametrize("sides", [(28, 28, 1), (28, 28), (784, 1), (784,)])
def test_a_keras_model_gets_the_layout_that_it_declares(nearest, sample, sides):
    pytest.importorskip("torch")
    keras = pytest.importorskip("keras")
    model = keras.Sequential(
        [
            keras.Input(sides),
            keras.layers.Flatten(),
            keras.layers.Dense(10, "softmax"),
        ]
    )
    bias = nearest(np.zeros((1, 784)))[0]
    model.set_weights([nearest(np.eye(784)) - bias, bias])
    assert wrong(cagfuzz.check(model, sample).summary) == wrong(
        cagfuzz.check(nearest, sample).summary
    )


def test_timm_and_transformers_bring_their_preprocessing(tmp_path):
    timm, transformers = (
        pytest.importorskip("timm"),
        pytest.importorskip("transformers"),
    )
    images = np.random.default_rng(0).integers(0, 256, (3, 40, 50, 3), np.uint8)
    text = str(cagfuzz.check(timm.create_model("test_resnet"), images))
    assert "3x160x160" in text and "less mean 0.5" in text

    import torch

    parallel = torch.nn.DataParallel(timm.create_model("test_vit", img_size=64))
    assert "3x64x64 RGB, resized" in str(cagfuzz.check(parallel, images))
    with pytest.warns(cagfuzz.CagfuzzWarning, match="wraps one that has a config"):
        cagfuzz.check(torch.nn.Sequential(timm.create_model("test_resnet")), images)

    sizes = {
        "hidden_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "intermediate_size": 8,
    }
    config = transformers.ViTConfig(
        image_size=32, id2label={0: "cat", 1: "dog"}, **sizes
    )
    transformers.ViTForImageClassification(config).save_pretrained(tmp_path)
    model = transformers.ViTForImageClassification.from_pretrained(tmp_path)
    with pytest.raises(
        cagfuzz.CagfuzzError, match="preprocessor_config.json; give `mean`"
    ):
        cagfuzz.check(model, images)
    stated = {"size": 32, "image_mean": [0.1, 0.2, 0.3], "image_std": [1, 1, 1]}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(stated))
    found = cagfuzz.check(model, (images, ["dog", "cat", "dog"]))
    assert "less mean 0.1,0.2,0.3" in str(found) and found.summary["neurons"] == 58
    assert [own["images"] for own in found.summary["classes"]] == [1, 2]


def test_the_check_words_its_remedy_as_keywords(lenet, sample):
    def for_bytes(x):
        import torch

        return lenet.eval()(torch.from_numpy(x) / 255).detach()

    with pytest.raises(cagfuzz.CagfuzzError, match=r"std=0\.0039.*`force=True`"):
        cagfuzz.sweep(for_bytes, sample)


def test_a_wrapper_that_changed_is_another_model(lenet, sample, tmp_path):
    import torch

    class Scaled(torch.nn.Sequential):
        gain = 1

        def forward(self, x):
            return super().forward(self.gain * x)

    model = Scaled(lenet)
    cagfuzz.sweep(model, sample, conditions="fog", severities=1, out=tmp_path)
    model.gain = 0.9
    with pytest.raises(cagfuzz.CagfuzzError, match="model"):
        cagfuzz.sweep(model, sample, conditions="fog", severities=1, out=tmp_path)


def test_an_export_is_run_at_its_own_size_and_refused_if_made_in_training(
    lenet, sample
):
    import torch

    def exported(model):
        return torch.export.export(model, (torch.rand(3, 1, 28, 28),))

    with pytest.raises(cagfuzz.CagfuzzError, match="other scores each time"):
        cagfuzz.check(exported(lenet), sample)
    normed = torch.nn.Sequential(torch.nn.BatchNorm2d(1), lenet.eval())
    with pytest.raises(cagfuzz.CagfuzzError, match="its own statistics"):
        cagfuzz.check(exported(normed), sample)
    assert normed[0].running_mean == 0 and normed[0].num_batches_tracked == 0
    larger = sample[0].repeat(2, 1).repeat(2, 2), sample[1]
    expected = cagfuzz.attack(
        lenet, larger, input_shape=(1, 28, 28), attack="fgsm", eps=0.02
    ).summary
    assert (
        cagfuzz.attack(exported(lenet), larger, attack="fgsm", eps=0.02).summary[
            "broken"
        ]
        == expected["broken"]
    )


@pytest.mark.parametrize("flatten", ["view", "reshape"])
def test_a_colour_module_gives_its_own_answers_in_whichever_layout_it_takes(flatten):
    torch = pytest.importorskip("torch")

    class Flat(torch.nn.Conv2d):
        def forward(self, x):
            return getattr(super().forward(x), flatten)(len(x), -1)

    torch.manual_seed(0)
    model, images = Flat(3, 2, 7), torch.randint(256, (30, 3, 8, 8)) / 255
    data = images, model(images).argmax(1)
    assert cagfuzz.check(model, data).summary["accuracy"] == 1
    assert cagfuzz.attack(model, data, attack="fgsm", eps=0.1).summary[
        "broken"
    ] == list(range(30))
