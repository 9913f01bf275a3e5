"""What a job gives back."""

import html
from collections.abc import Sequence
from pathlib import Path
from typing import Any, overload

import numpy as np

from ._pixels import Bytes, Floats

Finding = tuple[Floats, int]


class Findings(Sequence[Finding]):
    """A data set for a training loop: float32 images of (C, H, W) in [0, 1], with their labels.

    They are as the search first found them. Those that you have marked are left out.
    """

    def __init__(self, images: Bytes, labels: list[int], confirmed: list[bool]) -> None:
        self.images, self.labels = images, np.array(labels, np.int64)
        self._confirmed = np.array(confirmed, bool)

    def __len__(self) -> int:
        return len(self.labels)

    @overload
    def __getitem__(self, at: int) -> Finding: ...
    @overload
    def __getitem__(self, at: slice) -> "Findings": ...
    def __getitem__(self, at: int | slice) -> "Finding | Findings":
        if isinstance(at, slice):
            return self._only(at)
        image = self.images[at].transpose(2, 0, 1).astype(np.float32, order="C")
        return image / np.float32(255), int(self.labels[at])

    def confirmed(self) -> "Findings":
        """Those to which the witness still gives their label."""
        return self._only(self._confirmed)

    def _only(self, rows: Any) -> "Findings":
        return Findings(
            self.images[rows],
            self.labels[rows].tolist(),
            self._confirmed[rows].tolist(),
        )


class Result:
    """It prints as the command does, and is true unless a requirement or a check failed."""

    summary: dict[str, Any]
    """The same keys as the command's `--json`."""
    passed: bool
    folder: Path | None
    """That of a sweep or a campaign. With no `out`, it lasts only as long as this result."""
    findings: Findings

    def __init__(
        self,
        report: dict[str, Any],
        pixels: bytes,
        folder: Path | None,
        scratch: object,
    ) -> None:
        self.summary, self.passed, self.folder = (
            report["summary"],
            report["passed"],
            folder,
        )
        self._text, self._scratch = harmless("\n".join(report["lines"])), scratch
        channels, height, width = report["shape"] or (1, 1, 1)
        images = np.frombuffer(pixels, np.uint8).reshape(-1, height, width, channels)
        self.findings = Findings(images, report["labels"], report["confirmed"])

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self._text)}</pre>"

    def to_pandas(self) -> Any:
        """A sweep's answers, a campaign's findings, the images that `check` or `replay` found wrong, or else one row."""
        import pandas

        for table in ("results.csv", "findings/findings.csv"):
            if self.folder and (self.folder / table).exists():
                return pandas.read_csv(
                    self.folder / table, keep_default_na=False, na_values=[""]
                )
        rows = self.summary.get(
            "wrong", self.summary.get("failing_samples", self.summary)
        )
        return pandas.json_normalize(rows)


def harmless(text: str) -> str:
    """A file's name may hold what a terminal would take as a command."""
    return text.translate(
        dict.fromkeys({*range(32), *range(127, 160)} - {9, 10}, "\ufffd")
    )
