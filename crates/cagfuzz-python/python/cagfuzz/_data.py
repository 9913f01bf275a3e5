"""Data sets that a program holds. Only their labels are read whole."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ._native import CagfuzzError
from ._pixels import is_a, sides, to_image, to_numpy

IMAGE_KEYS = ("pixel_values", "image", "img")
LABEL_KEYS = ("label", "labels", "target")
# A random flip gets through this many second looks once in 65,536 times.
REPEATS = 16


@dataclass
class Rows:
    """What the native part reads. An image is pixels, a path, or the bytes of a file."""

    count: int
    image: Callable[[int], Any]
    numbers: list[float | None] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    columns: dict[str, list[str]] = field(default_factory=dict)

    def labelled(self, labels: Any) -> "Rows":
        if isinstance(labels, list):
            labels = [
                own.item() if getattr(own, "ndim", 1) == 0 else own for own in labels
            ]
        values = to_numpy(labels)
        if values.shape not in [(self.count,), (self.count, 1)]:
            raise CagfuzzError(
                f"{self.count} images need labels of shape ({self.count},), not "
                f"{values.shape}. For one-hot labels, give `labels.argmax(1)`"
            )
        each = values.ravel().tolist()
        if any(isinstance(own, str) for own in each):
            self.written = ["" if own is None else str(own) for own in each]
        else:
            self.numbers = [None if own is None else float(own) for own in each]
        return self

    def fetch(self, indices: list[int]) -> list[tuple[tuple[int, ...] | None, bytes]]:
        return [encoded(self.image(index)) for index in indices]


def encoded(image: Any) -> tuple[tuple[int, ...] | None, bytes]:
    if isinstance(image, (str, Path)):
        image = Path(image).read_bytes()
    if isinstance(image, bytes):
        return None, image
    pixels = to_image(image)
    return sides(pixels), pixels.tobytes()


def open_rows(data: Any, label_column: str | None) -> Rows:
    # A loader's batch is a list of two tensors.
    is_batch = (
        isinstance(data, list)
        and len(data) == 2
        and getattr(data[0], "ndim", 0) > getattr(data[1], "ndim", 9)
    )
    if is_a(data, "datasets", "Dataset"):
        rows = of_hugging_face(data, label_column)
    elif is_batch or (isinstance(data, tuple) and len(data) == 2):
        rows = of_array(data[0]).labelled(data[1])
    elif hasattr(data, "shape"):
        rows = of_array(data)
    elif (
        hasattr(data, "__len__")
        and hasattr(data, "__getitem__")
        and not isinstance(data, Mapping)
    ):
        rows = of_items(data, label_column)
    else:
        hint = "; give its `dataset`" if hasattr(data, "dataset") else ""
        raise CagfuzzError(
            "data is a path, (images, labels), a pandas table, or one torch or Hugging "
            f"Face data set that has a length, and this is a {type(data).__name__}{hint}"
        )
    if label_column == "none":
        rows.numbers, rows.written = [], []
    return rows


def of_array(images: Any) -> Rows:
    if getattr(images, "ndim", 0) == 3 and images.shape[2] == 3:
        raise CagfuzzError(
            f"an array of {tuple(images.shape)} is one image; give several, as (N, H, W, C)"
        )
    # pandas would go by its index, where the labels go by position.
    return Rows(len(images), getattr(images, "iloc", images).__getitem__)


def key_among(
    keys: Sequence[str], usual: Sequence[str], given: str | None = None
) -> str | None:
    if given not in [None, "none", *keys]:
        raise CagfuzzError(f"there is no column `{given}`, only {', '.join(keys)}")
    return next((key for key in ([given] if given else usual) if key in keys), None)


def image_of(item: Any) -> Any:
    """Items are images, tuples that start with an image and a label, or dicts."""
    if not isinstance(item, Mapping):
        return item[0] if isinstance(item, (tuple, list)) else item
    # Where a transform has added its result, that is the image.
    key = key_among(list(item), IMAGE_KEYS)
    if key is None:
        raise CagfuzzError(
            f"an item needs a key among {IMAGE_KEYS}, and has {tuple(item)}"
        )
    return item[key]


def label_of(item: Any, label_column: str | None) -> Any:
    if isinstance(item, Mapping):
        return item.get(key_among(list(item), LABEL_KEYS, label_column))
    return item[1] if isinstance(item, (tuple, list)) and len(item) > 1 else None


def repeatable(data: Any) -> Rows:
    rows = Rows(len(data), lambda index: image_of(data[index]))
    for turn in range(REPEATS if rows.count else 0):
        if rows.fetch([turn % rows.count]) != rows.fetch([turn % rows.count]):
            raise CagfuzzError(
                "the data gives other pixels each time; leave out its random transforms"
            )
    return rows


def of_items(data: Any, label_column: str | None) -> Rows:
    rows, whole, places = repeatable(data), data, list(range(len(data)))
    while is_a(whole, "torch.utils.data", "Subset"):
        whole, places = whole.dataset, [int(whole.indices[at]) for at in places]
    # torchvision's sets list their labels, which spares reading every image for them.
    listed = getattr(whole, "targets", None)
    if is_a(whole, "torchvision.datasets", "DatasetFolder"):
        rows.columns["source"] = [str(whole.samples[at][0]) for at in places]
        listed = [label for _, label in whole.samples]
    if (
        type(whole).__module__.startswith("torchvision.")
        and listed is not None
        and whole.target_transform is None
    ):
        rows.names = list(map(str, getattr(whole, "classes", [])))
        return rows.labelled([listed[at] for at in places])
    if not rows.count or label_of(data[0], label_column) is None:
        return rows
    return rows.labelled([label_of(data[at], label_column) for at in range(rows.count)])


def of_hugging_face(data: Any, label_column: str | None) -> Rows:
    import datasets

    def columns_of(*kinds: type) -> list[str]:
        return [name for name, own in data.features.items() if isinstance(own, kinds)]

    plain, classes = data.with_format(None), columns_of(datasets.ClassLabel)
    if data.format["type"] == "custom":
        rows = repeatable(data)
    else:
        pictures = columns_of(datasets.Image)
        column = pictures[0] if len(pictures) == 1 else key_among(pictures, IMAGE_KEYS)
        if column is None:
            raise CagfuzzError(
                f"the data needs one Image column, and has {data.features}"
            )
        files = plain.select_columns(column).cast_column(
            column, datasets.Image(decode=False)
        )
        rows = Rows(
            len(data),
            lambda at: files[at][column]["bytes"] or Path(files[at][column]["path"]),
        )
    usual = [*LABEL_KEYS, *(classes if len(classes) == 1 else [])]
    label = key_among(list(data.features), usual, label_column)
    if label is None and classes and label_column is None:
        raise CagfuzzError(f"choose among {', '.join(classes)} with `label_column`")
    for name in set(columns_of(datasets.Value, datasets.ClassLabel)) - {label}:
        spelled = dict(enumerate(getattr(data.features[name], "names", [])))
        cells = (spelled.get(cell, cell) for cell in plain[name])
        rows.columns[name] = ["" if cell is None else str(cell) for cell in cells]
    if label is None:
        return rows
    rows.names = list(getattr(data.features[label], "names", []))
    # The library marks an image with no label by -1.
    return rows.labelled([None if own == -1 else own for own in plain[label]])
