"""Times dnn-tip and tuned numpy or PyTorch on the arrays in a folder, for `ratios.rs`.

Where there are several tuned forms, the fastest counts. None checks for NaN, and all
set-up that depends only on the training data is left out of the time.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from dnn_tip import neuron_coverage, surprise

Run = Callable[[], Any]
# dnn-tip's KMNC takes a byte for each row, neuron and section. Its time is linear in the
# rows, so it gets as many as fit in this, and its time is scaled up.
DNN_TIP_BYTES = 1 << 26
ROUNDS = 12
TURN_SECONDS = 0.05


def shortest_seconds(run: Run, duration: float = ROUNDS * TURN_SECONDS) -> float:
    times: list[float] = []
    while sum(times) < duration:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


class Task:
    def __init__(self, folder: Path) -> None:
        self.settings = json.loads((folder / "task.json").read_text())
        self.edges = np.cumsum([0, *self.settings["widths"]])
        self.train, self.test = (
            np.fromfile(folder / name, np.float32).reshape(-1, self.edges[-1])
            for name in ("train", "test")
        )
        self.low, self.high = self.train.min(0), self.train.max(0)
        self.layers = [self.test[:, a:b].copy() for a, b in pairwise(self.edges)]

    def measure(self) -> dict[str, dict[str, Any]]:
        forms: dict[str, list[Run]] = {}
        found: dict[str, dict[str, Any]] = {}
        for spec in self.settings["specs"]:
            name, _, settings = spec.partition(":")
            options = dict(pair.split("=") for pair in settings.split(",") if pair)
            forms[spec], dnn_tip = getattr(self, name)(**options)
            result = float(sum(part.sum() for part in forms[spec][0]()))
            found[spec] = {"tuned": float("inf"), "dnn_tip": dnn_tip, "result": result}
        for _ in range(ROUNDS):
            for spec, runs in forms.items():
                times = [shortest_seconds(run, TURN_SECONDS) for run in runs]
                found[spec]["tuned"] = min(found[spec]["tuned"], *times)
        return found

    def time_dnn_tip(self, method: Any, cells_a_neuron: int = 1) -> float:
        rows = len(self.test)
        taken = min(rows, max(1, DNN_TIP_BYTES // (len(self.low) * cells_a_neuron)))
        layers = [layer[:taken] for layer in self.layers]
        return shortest_seconds(lambda: method(layers)[1].any(0)) * rows / taken

    def nc(self, threshold: str, scale: str) -> tuple[list[Run], float | None]:
        x, share = self.test, float(threshold)
        if scale == "raw":
            forms: list[Run] = [
                lambda: [x.max(0) > share],
                lambda: [(x > share).any(0)],
            ]
            return forms, self.time_dnn_tip(neuron_coverage.NAC(share))
        extremes = np.array(self.settings["extremes"], np.float32).reshape(
            len(x), -1, 2
        )

        def covered(index: int, layer: Any) -> Any:
            pooled = scale == "pooled"
            low, high = (layer.min(1), layer.max(1)) if pooled else extremes[:, index].T
            return (layer > (low + share * (high - low))[:, None]).any(0)

        return [lambda: [covered(*each) for each in enumerate(self.layers)]], None

    def nbc(self) -> tuple[list[Run], float]:
        x, low, high = self.test, self.low, self.high
        forms: list[Run] = [
            lambda: [x.max(0) > high, x.min(0) < low],
            lambda: [(x > high).any(0), (x < low).any(0)],
        ]
        return forms, self.time_dnn_tip(neuron_coverage.NBC([low], [high], [low], 0))

    def snac(self) -> tuple[list[Run], float]:
        x, high = self.test, self.high
        forms: list[Run] = [lambda: [x.max(0) > high], lambda: [(x > high).any(0)]]
        return forms, self.time_dnn_tip(neuron_coverage.SNAC([high], [high], 0))

    def kmnc(self, k: str) -> tuple[list[Run], float]:
        sections, low = int(k), self.low
        density = sections / (self.high - low)
        # Each neuron has a spare cell at either end, for values outside its range.
        starts = np.arange(len(low)) * (sections + 2) + 1

        def covered(values_a_block: int) -> list[Any]:
            table = np.zeros((len(low), sections + 2), bool)
            step = max(1, values_a_block // len(low))
            for first in range(0, len(self.test), step):
                places = self.test[first : first + step] - low
                places *= density
                np.floor(places, out=places)
                np.clip(places, -1, sections, out=places)
                cells = places.astype(np.intp)
                cells += starts
                table.ravel()[cells.ravel()] = True
            return [table[:, 1:-1]]

        forms: list[Run] = [lambda: covered(1 << 15), lambda: covered(1 << 30)]
        method = neuron_coverage.KMNC([low], [self.high], sections)
        return forms, self.time_dnn_tip(method, sections)

    def tknc(self, k: str) -> tuple[list[Run], float]:
        tensors = [torch.from_numpy(layer) for layer in self.layers]

        def covered(layer: Any) -> Any:
            top = torch.topk(layer, int(k), sorted=False).indices
            return torch.zeros(layer.shape[1], dtype=torch.bool).index_fill_(
                0, top.ravel(), 1
            )

        forms: list[Run] = [lambda: [covered(layer) for layer in tensors]]
        return forms, self.time_dnn_tip(neuron_coverage.TKNC(int(k)))

    def dsa(self) -> tuple[list[Run], float]:
        known, asked = (
            np.array(self.settings[f"{x}_classes"]) for x in ("train", "test")
        )
        train, test = torch.from_numpy(self.train), torch.from_numpy(self.test)
        sides = {c: (train[known == c], train[known != c]) for c in np.unique(asked)}

        def scores(label: int) -> Any:
            own, others = sides[label]
            distances, nearest = torch.cdist(test[asked == label], own).min(1)
            return distances / torch.cdist(own[nearest], others).amin(1)

        method = surprise.DSA(self.train, known)
        forms: list[Run] = [lambda: [scores(label) for label in sides]]
        return forms, shortest_seconds(lambda: method(self.test, asked))


def main() -> None:
    torch.set_num_threads(1)
    # dnn-tip's DSA starts five threads whatever it is told, so they get one core.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    json.dump(Task(Path(sys.argv[1])).measure(), sys.stdout)


if __name__ == "__main__":
    main()
