"""Finds the conditions under which an image classifier or a detector fails.

    result = cagfuzz.sweep(model, "test.csv", conditions=["fog", "motion_blur"])

Keyword arguments are the `cagfuzz` command's flags, with underscores. Every job also
takes `batch_size`, the most images in one call of the model, and `progress`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._conditions import condition_names, corrupt
from ._host import CagfuzzWarning, run
from ._native import VERSION, CagfuzzError
from ._result import Findings, Result

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from . import _settings

__version__ = VERSION
__all__ = [
    "CagfuzzError",
    "CagfuzzWarning",
    "Findings",
    "Result",
    "attack",
    "check",
    "condition_names",
    "corrupt",
    "coverage",
    "fuzz",
    "replay",
    "report",
    "sweep",
]


def check(model: Any, data: Any, **settings: Unpack[_settings.Check]) -> Result:
    """Checks the preprocessing and class numbers, and lists the images that are wrong."""
    return run("check", model=model, data=data, **settings)


def sweep(model: Any, data: Any, **settings: Unpack[_settings.Sweep]) -> Result:
    """Measures accuracy under each of `conditions`, at each of `severities`.

    A condition is a name, or a function of an image, a severity and a NumPy generator.
    """
    return run("sweep", model=model, data=data, **settings)


def fuzz(model: Any, data: Any, **settings: Unpack[_settings.Fuzz]) -> Result:
    """Searches each image for the mildest change that breaks it.

    `oracle` may be a function of logits and labels, which gives margins: below 0 fails.
    """
    return run("fuzz", model=model, data=data, **settings)


def replay(
    folder: Any, model: Any = None, **settings: Unpack[_settings.Replay]
) -> Result:
    """Runs a campaign's findings again. `folder` is its folder, or its result."""
    return run("replay", run=folder, model=model, **settings)


def report(folder: Any, **settings: Unpack[_settings.Report]) -> Result:
    """Opens a stored campaign or sweep, and writes its report again."""
    return run("report", run=folder, **settings)


def attack(model: Any, data: Any, **settings: Unpack[_settings.Attack]) -> Result:
    """Attacks the model within `eps`. Most attacks need a torch module."""
    return run("attack", model=model, data=data, **settings)


def coverage(
    model: Any,
    data: Any,
    criterion: str | list[str],
    **settings: Unpack[_settings.Coverage],
) -> Result:
    """Measures the coverage of a torch module's neurons. That is not robustness."""
    return run("coverage", model=model, data=data, criterion=criterion, **settings)
