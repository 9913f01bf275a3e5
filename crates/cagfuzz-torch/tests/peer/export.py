"""Writes exported models, and what their own frameworks compute, for the `peer` test.

    python export.py FOLDER [GROUP or CASE]...
    CAGFUZZ_PEER=FOLDER cargo test -p cagfuzz-torch --test peer

Each case is a folder with `answers.safetensors` and one file for each way of exporting it.
The groups are those in `GROUPS`; `fixtures` remakes `tests/fixtures`. It needs torch, torchvision,
timm, transformers, onnx, onnxscript and onnxruntime, and for `keras` also tensorflow and tf2onnx.
"""

# mypy: disable-error-code="import-untyped, import-not-found"

import argparse
import json
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from exporters import Cases
from keras_cases import keras_models
from onnx_cases import attributes
from torch_cases import architectures, families, fixtures, operators
from user_cases import shipped

GROUPS: dict[str, Callable[[], Cases]] = {
    "operators": operators,
    "attributes": attributes,
    "families": families,
    "architectures": architectures,
    "shipped": shipped,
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
