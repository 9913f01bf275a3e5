"""Keras models, converted by tf2onnx."""

# mypy: disable-error-code="import-untyped, import-not-found"

from functools import partial
from pathlib import Path

import torch
from exporters import Cases, Size, pixels, write_answers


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
