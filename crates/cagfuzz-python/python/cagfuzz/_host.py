"""Turns keyword arguments into a spec, and lends the job what they hold in memory."""

import importlib.util
import json
import os
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from . import _native
from ._conditions import as_condition
from ._data import Rows, open_rows
from ._detector import Detector
from ._model import Model, runner_of, stated_by
from ._native import PREFIX, CagfuzzError
from ._pixels import is_a, to_numpy
from ._result import Result, harmless

MODELS = ("model", "against", "surrogate", "witness")
# The jobs that write a folder.
KEPT = ("sweep", "fuzz")


class CagfuzzWarning(UserWarning):
    """Something to know about a model or its data."""


def run(
    job: str,
    *,
    batch_size: int | None = None,
    progress: bool = True,
    threads: int | None = None,
    **given: Any,
) -> Result:
    for name, count in (("batch_size", batch_size), ("threads", threads)):
        if count is not None and not (
            isinstance(count, Integral) and 1 <= int(count) <= 1024
        ):
            raise CagfuzzError(
                f"`{name}` is a whole number from 1 to 1024, not {count!r}"
            )
    find_onnx_runtime()
    scratch = None
    with ExitStack() as cleanup:
        host = Host(batch_size, progress, cleanup)
        settings = host.settings(given)
        words = ", ".join(f"{name}={own!r}" for name, own in settings.items())
        if job in KEPT and "out" not in settings:
            scratch = Scratch()
            settings["out"] = scratch.path
        spec = json.dumps({**settings, "job": job})
        report, pixels = _native.run(
            spec, host, f"cagfuzz.{job}({words})", threads or 0
        )
    folder = settings.get("out" if job in KEPT else "run" if job == "report" else "")
    # A result that was opened again shares its folder, and so must keep that alive.
    return Result(
        json.loads(report),
        pixels,
        Path(folder).absolute() if folder else None,
        scratch or given.get("run"),
    )


class Scratch:
    """A folder that lasts as long as this does. A forked data loader leaves it alone."""

    def __init__(self) -> None:
        self.path = tempfile.mkdtemp(prefix="cagfuzz-")
        weakref.finalize(self, self.remove, self.path, os.getpid())

    @staticmethod
    def remove(path: str, owner: int) -> None:
        if os.getpid() == owner:
            shutil.rmtree(path, ignore_errors=True)


def find_onnx_runtime() -> None:
    """The gate and the witness run on the library inside the `onnxruntime` package."""
    package = importlib.util.find_spec("onnxruntime")
    if package and package.origin:
        for library in Path(package.origin).parent.glob("capi/libonnxruntime.so*"):
            os.environ.setdefault("ORT_DYLIB_PATH", str(library))


def plain(name: str, value: Any) -> Any:
    if isinstance(value, Result) and value.folder:
        value = value.folder
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, timedelta):
        return f"{round(1000 * value.total_seconds())}ms"
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, (list, tuple, range)):
        return [plain(name, own) for own in value]
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    if isinstance(value, (str, int, float)):
        return value
    raise CagfuzzError(
        f"`{name}` takes a text, a number or a list, not a {type(value).__name__}"
    )


class Host:
    """The native part reads its attributes and calls its methods, all on the caller's thread."""

    def __init__(
        self, batch_size: int | None, progress: bool, cleanup: ExitStack
    ) -> None:
        self.batch_size, self.progress, self.cleanup = batch_size, progress, cleanup
        self.lent: dict[str, Any] = {}
        self.rows: dict[str, Rows] = {}
        self.tables: dict[str, str] = {}
        self.conditions: dict[str, Callable[..., bytes]] = {}
        self.oracle: tuple[str, Callable[..., bytes]] | None = None
        self.said: set[str] = set()
        self.bar: Any = None
        self.stage_name = ""
        cleanup.callback(self.stage, "")

    def settings(self, given: dict[str, Any]) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        for name, value in given.items():
            if value is None:
                continue
            if name in MODELS:
                many = isinstance(value, (list, tuple))
                settings[name] = (
                    [self.model(own) for own in value] if many else self.model(value)
                )
            elif name in ("data", "train") and not isinstance(
                value, (str, os.PathLike)
            ):
                settings[name] = self.data(value, given)
            elif name == "conditions":
                settings.update(
                    self.levels(value if isinstance(value, (list, tuple)) else [value])
                )
            elif name == "oracle" and callable(value):
                self.oracle = f"own ({name_of(value)})", as_oracle(value)
            else:
                settings[name] = plain(name, value)
        return settings

    def lend(self, value: Any, called: str) -> str:
        name = PREFIX + called
        while self.lent.setdefault(name, value) is not value:
            name += "+"
        return name

    def model(self, value: Any) -> Any:
        if isinstance(value, dict) and "model" in value:
            return {
                name: self.model(own) if name == "model" else plain(name, own)
                for name, own in value.items()
            }
        if isinstance(value, (str, os.PathLike)):
            return os.fspath(value)
        return self.lend(value, name_of(value))

    def data(self, value: Any, given: dict[str, Any]) -> str:
        name = self.lend(
            value, "images" if isinstance(value, tuple) else type(value).__name__
        )
        if is_a(value, "pandas", "DataFrame"):
            self.tables[name] = value.to_csv(index=False)
        else:
            self.rows[name] = open_rows(value, given.get("label_column"))
        return name

    def levels(self, conditions: Any) -> dict[str, list[str]]:
        for function in filter(callable, conditions):
            if name_of(function) in self.conditions:
                raise CagfuzzError(
                    f"two conditions are called `{name_of(function)}`; give each a `__name__` of its own"
                )
            self.conditions[name_of(function)] = as_condition(function)
        named = [plain("conditions", own) for own in conditions if not callable(own)]
        own = [PREFIX + name for name in self.conditions]
        return (
            {"learned": own, **({"conditions": named} if named else {})}
            if own
            else {"conditions": named}
        )

    def open_model(self, name: str, settings: str) -> tuple[Model, str] | None:
        """There is none if the model does not say what images it takes."""
        given = json.loads(settings)
        runner = runner_of(self.lent.get(name, Path(name)), self.cleanup)
        stated = stated_by(runner, not given["normalizes"])
        if runner.shape and stated.get("shape") not in (None, list(runner.shape)):
            self.warn(
                "The config beside the model is not used: it is for a model with another input."
            )
            stated = {}
        shape = runner.shape or given["shape"] or stated.get("shape")
        if shape is None:
            return None
        if given["shape"] not in (None, list(shape)):
            raise CagfuzzError(
                f"the model takes images of {shape}, not {tuple(given['shape'])}"
            )
        if runner.warning and not given["normalizes"]:
            self.warn(runner.warning)
        model = Model(
            runner,
            (runner.channels or shape[0], shape[1], shape[2]),
            stated,
            given,
            self.batch_size,
        )
        return model, model.description

    def open_detector(self, name: str) -> Detector | None:
        """There is none if it is a file, which the native part reads."""
        return Detector(self.lent[name], self.cleanup) if name in self.lent else None

    @property
    def aeg(self) -> Callable[..., bytes]:
        if importlib.util.find_spec("torch") is None:
            raise CagfuzzError(
                "the AEG runs on PyTorch; install that, or choose another `generator`"
            )
        from ._aeg import run

        return run

    def warn(self, text: str) -> None:
        if text not in self.said:
            self.said.add(text)
            # The frames above are `run` and the job's function.
            warnings.warn(harmless(text), CagfuzzWarning, stacklevel=4)

    def stage(self, name: str) -> None:
        if self.bar is not None:
            self.bar.close()
        self.bar, self.stage_name = None, name

    def advance(self, name: str, done: int, total: int) -> None:
        if not self.progress:
            return
        doing = name or self.stage_name, total
        if self.bar is None or self.doing != doing or done < self.bar.n:
            self.stage(self.stage_name)
            self.doing: tuple[str, int] = doing
            self.bar = tqdm(desc=doing[0], total=total or None, leave=False, delay=0.5)
        self.bar.update(done - self.bar.n)


def name_of(value: Any) -> str:
    return str(getattr(value, "__name__", type(value).__name__)).strip("<>")


def as_oracle(function: Callable[..., Any]) -> Callable[..., bytes]:
    def judge(logits: bytes, labels: list[int]) -> bytes:
        if not labels:
            return b""
        rows = np.frombuffer(bytearray(logits), np.float32).reshape(len(labels), -1)
        margins = to_numpy(function(rows, np.array(labels)))
        if (
            margins.shape != (len(labels),)
            or margins.dtype.kind not in "fi"
            or not np.isfinite(margins).all()
        ):
            raise CagfuzzError(
                f"an oracle must return finite margins of shape ({len(labels)},), and "
                f"{function!r} returned {margins.dtype} of shape {margins.shape}"
            )
        return margins.astype(np.float32).tobytes()

    return judge
