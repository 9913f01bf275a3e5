"""Times ONNX Runtime for the speed benchmark: one pass for each line of standard input.

Arguments: a timm architecture, the input as NxCxHxW, and a path to which `.pt2` and `.onnx` are added.
The first answer says that both exports are there. A request is a number of threads, and its answer
is the seconds taken in the quickest of the ways that a user could use them.
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime


def export(name: str, size: list[int], path: str) -> None:
    """The weights are random, with BatchNorm's statistics fitted so that values stay of a usual size."""
    import timm
    import torch

    torch.manual_seed(0)
    model, images = timm.create_model(name), torch.rand(4, *size[1:])
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(layer.weight, 0.5, 1)
            torch.nn.init.normal_(layer.bias, 0, 0.1)
            layer.momentum = 1.0
    with torch.no_grad():
        model(images)
    batch = ({0: torch.export.Dim.DYNAMIC},)
    program = torch.export.export(model.eval(), (images,), dynamic_shapes=batch)
    torch.export.save(program, path + ".pt2")
    torch.onnx.export(program, f=path + ".onnx", external_data=False, verbose=False)


def session(path: str, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its idle threads would otherwise spin through the other side's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options)


def seconds(
    own: onnxruntime.InferenceSession, parts: list[np.ndarray], callers: int
) -> float:
    name = own.get_inputs()[0].name
    with ThreadPoolExecutor(callers) as pool:
        started = time.perf_counter()
        list(pool.map(lambda part: own.run(None, {name: part}), parts))
        return time.perf_counter() - started


def main() -> None:
    name, sides, path = sys.argv[1:]
    size = [int(side) for side in sides.split("x")]
    if not os.path.exists(path + ".onnx"):
        with redirect_stdout(sys.stderr):
            export(name, size, path)
    sessions = {threads: session(path + ".onnx", threads) for threads in (1, 2)}
    images = np.random.default_rng(0).random(size, np.float32)
    print(onnxruntime.__version__, flush=True)
    for line in sys.stdin:
        ways = {(int(line), 1), (1, int(line))}
        batches = [np.split(images, parts) for parts in (len(images), 2)]
        times = (
            seconds(sessions[own], parts, callers)
            for own, callers in ways
            for parts in batches
        )
        print(min(times), flush=True)


if __name__ == "__main__":
    main()
