import cagfuzz
import numpy as np
import pandas
import pytest
from PIL import Image


def answers(model, data, **settings):
    table = cagfuzz.sweep(
        model, data, conditions="fog", severities=[2], **settings
    ).to_pandas()
    return table[["label", "predicted"]].values.tolist()


def test_every_form_of_the_same_images_gives_the_same_answers(
    nearest, sample, tmp_path, monkeypatch
):
    import datasets

    images, labels = sample
    expected, pictures = (
        answers(nearest, sample),
        [Image.fromarray(own) for own in images],
    )
    assert [own[1] for own in expected[::2]] == nearest(images / 255).argmax(1).tolist()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "files").mkdir()
    for at, own in enumerate(pictures):
        own.save(f"files/{at}.png")
    table = pandas.DataFrame(
        {
            "path": [f"files/{at}.png" for at in range(100)],
            "label": labels,
            "site": ["a", "b"] * 50,
        }
    )
    features = datasets.Features(
        {
            "image": datasets.Image(),
            "kind": datasets.ClassLabel(10),
            "site": datasets.Value("string"),
        }
    )
    hub = datasets.Dataset.from_dict(
        {"image": pictures, "kind": labels, "site": table["site"]}, features
    )
    for data in [
        (images[:, None] / 255, labels.tolist()),
        (images[..., None].astype(np.int64), labels[:, None]),
        (pictures, labels),
        list(zip(pictures, labels)),
        [{"image": image, "label": label} for image, label in zip(images, labels)],
        (table["path"].set_axis(range(100, 0, -1)), table["label"]),
        (images.astype(np.float32), labels),
        table,
        hub.rename_column("kind", "label").class_encode_column("site"),
        hub.with_transform(lambda rows: {"pixel_values": rows["image"]}),
        hub,
    ]:
        assert answers(nearest, data) == expected
    for data in (table, hub):
        found = cagfuzz.sweep(
            nearest,
            data,
            conditions="fog",
            severities=[2],
            by="site",
            out=tmp_path / type(data).__name__,
        )
        assert {own["value"] for own in found.summary["slices"]} == {"a", "b"}


def test_a_torch_data_set_is_read_in_batches_and_findings_feed_a_loader(lenet, sample):
    import torch

    images, labels = (torch.tensor(own) for own in sample)
    data = torch.utils.data.TensorDataset(images[:, None] / 255, labels)
    assert answers(lenet, data) == answers(lenet, sample)
    run = cagfuzz.fuzz(
        lenet, data, generator="transforms", similarity=0.5, seeds=10, queries=100
    )
    x, y = next(iter(torch.utils.data.DataLoader(run.findings, 100)))
    assert (
        len(y) == run.summary["findings"] > 3 and (lenet.eval()(x).argmax(1) != y).all()
    )
    assert len(run.findings[1:]) == len(y) - 1 and not run.findings.confirmed()


def test_only_the_images_that_are_used_are_read(nearest, sample):
    class Lazy:
        shape = (10**5, 28, 28)
        read = frozenset()

        def __len__(self):
            return 10**5

        def __getitem__(self, at):
            self.read |= {at}
            return sample[0][at]

    data = Lazy()
    assert (
        cagfuzz.check(nearest, data, limit=20).summary["images"] == len(data.read) == 20
    )


def test_a_part_of_an_image_folder_keeps_its_names_and_files(tmp_path):
    torchvision = pytest.importorskip("torchvision")
    from torch.utils.data import Subset

    for at, (name, level) in enumerate([("bright", 250), ("dark", 5), ("dark", 200)]):
        (tmp_path / name).mkdir(exist_ok=True)
        Image.new("L", (8, 8), level).save(tmp_path / name / f"{at}.png")
    whole = torchvision.datasets.ImageFolder(tmp_path)
    whole.samples.reverse()
    found = cagfuzz.check(
        lambda x: x.mean((1, 2, 3)),
        Subset(Subset(whole, [2, 1, 0]), [2, 0]),
        classes=["dark", "bright"],
    )
    assert [own["source"] for own in found.summary["wrong"]] == [
        str(tmp_path / "dark/2.png")
    ]


class Shaky:
    flips = np.random.default_rng(0)

    def __len__(self):
        return 4

    def __getitem__(self, at):
        return np.eye(28)[:: self.flips.choice([1, -1])], 0


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (
            (np.zeros((4, 28, 28)) - 2, range(4)),
            "float64 from -2 to -2. Scale it so",
        ),
        (
            (np.zeros((4, 28, 28, 2)), range(4)),
            r"\(C, H, W\).*ndarray has \(28, 28, 2\)",
        ),
        ((np.zeros((4, 28, 28)), np.eye(4)), r"shape \(4,\), not \(4, 4\)"),
        ((np.zeros((4, 28, 28)), [0, 1, 0.5, 1]), "0.5 in row 2"),
        (np.zeros((0, 28, 28)), "holds no images"),
        (Shaky(), "random transforms"),
        (iter([]), "this is a list_iterator"),
    ],
)
def test_bad_data_is_named(nearest, data, cause):
    with pytest.raises(cagfuzz.CagfuzzError, match=cause):
        cagfuzz.check(nearest, data)
