"""Each job's keywords, for type checkers and editors. The command's `--help` explains them."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from os import PathLike
from typing import Any, TypedDict

File = str | PathLike[str]
Names = str | Sequence[str]
Numbers = str | float | Sequence[float]
Condition = str | Callable[..., Any]


class Common(TypedDict, total=False):
    seed: int
    threads: int
    progress: bool
    batch_size: int


class Report(Common, total=False):
    classes: File | Sequence[str]


class Model(Common, total=False):
    mean: Numbers
    std: Numbers
    bgr: bool
    output: int
    scores: str


class Replay(Model, total=False):
    oracle: Callable[..., Any]
    junit: File
    force: bool


class Check(Model, Report, total=False):
    input_shape: str | Sequence[int]
    limit: int
    class_order: str
    label_offset: int
    label_column: str
    image_folder: File
    bit_depth: int
    resize: str
    boxes: str
    confidence: float


class Job(Check, total=False):
    out: File
    force: bool


class Attack(Job, total=False):
    attack: str
    norm: str
    eps: str | float
    steps: int
    restarts: int
    all_steps: bool


class Coverage(Job, total=False):
    train: Any
    by_layer: bool


class UnderConditions(Job, total=False):
    conditions: Condition | Sequence[Condition]
    against: Any
    require: Names
    shard: str


class Sweep(UnderConditions, total=False):
    severities: Numbers
    by: Names
    junit: File


class Fuzz(UnderConditions, total=False):
    train: Any
    witness: Any
    surrogate: Any
    oracle: str | Callable[..., Any]
    seeds: int
    pick: str
    queries: int
    round_queries: int
    time: str | timedelta
    fail_above: str | float
    generator: Names
    transforms: Names
    max_severity: float
    aeg_limit: float
    black_box: bool
    search: str
    guide: Names
    watch: Names
    scheduler: str
    top_k: str
    no_shrink: bool
    similarity: str | float
    features: File
    feature_size: int
    prepare_only: bool
    prepared: File
