"""Times eager PyTorch for the speed benchmark: one pass for each line of standard input.

Arguments: a .pt2 model or timm's ResNet-18 weights, and the input as NxCxHxW. A request is a number
of threads. The answer is the seconds taken at the quicker of two batch sizes.
"""

import sys
import time

import torch


def load(path: str) -> torch.nn.Module:
    if path.endswith(".pt2"):
        return torch.export.load(path).module()
    import timm

    return timm.create_model("resnet18", checkpoint_path=path).eval()


def seconds(module: torch.nn.Module, images: torch.Tensor, batch: int) -> float:
    started = time.perf_counter()
    with torch.inference_mode():
        for part in images.split(batch):
            module(part)
    return time.perf_counter() - started


def main() -> None:
    path, size = sys.argv[1:]
    module, images = load(path), torch.rand(*map(int, size.split("x")))
    for line in sys.stdin:
        torch.set_num_threads(int(line))
        batches = (len(images) // 8, len(images))
        print(min(seconds(module, images, batch) for batch in batches), flush=True)


if __name__ == "__main__":
    main()
